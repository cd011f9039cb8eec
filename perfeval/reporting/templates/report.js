const FIRST_PICTURES = 12;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const grouped = (number) => number.toLocaleString("en");

// Sections fold. There are no links: an anchor would reload MLflow's sandboxed frame.
for (const button of all(".unfold")) {
  const folds = all(".fold");
  const areOpen = () => folds.every((fold) => fold.open);
  button.onclick = () => {
    const open = !areOpen();
    for (const fold of folds) fold.open = open;
  };
  for (const fold of folds) {
    fold.ontoggle = () => {
      button.textContent = areOpen() ? "Fold all" : "Unfold all";
      if (!fold.open && fold.contains(document.activeElement)) fold.scrollIntoView({ block: "nearest" });
    };
  }
}

let unfoldedForPrint = [];
addEventListener("beforeprint", () => {
  unfoldedForPrint = all("details:not([open])");
  for (const details of unfoldedForPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of unfoldedForPrint) details.open = false;
});

// A number stays on the line of its unit.
for (const text of all(".card p")) text.textContent = text.textContent.replace(/(\d) (%|m\b|px\b)/g, "$1\u00a0$2");

// A check's warning is cut short, until the reader asks for more.
document.fonts.ready.then(() => {
  for (const warning of all(".brief")) {
    warning.classList.add("cut");
    if (warning.scrollHeight <= warning.clientHeight) continue;
    const more = Object.assign(document.createElement("button"), { textContent: "more" });
    more.onclick = () => (more.textContent = warning.classList.toggle("cut") ? "more" : "less");
    warning.append(" ", more);
  }
  for (const warning of all(".brief:not(:has(button))")) warning.classList.remove("cut");
});

// Only a table that scrolls sideways is a stop for the Tab key.
const tableSizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const overflows = target.classList.toggle("overflows", target.scrollWidth > target.clientWidth);
    target.tabIndex = overflows ? 0 : -1;
  }
});
for (const scroll of all(".scroll")) tableSizes.observe(scroll);

// What a cell sorts by: its number, else the first edge of a bucket such as "<20m" or "20-40m".
function place(cell) {
  if (cell.dataset.number) return Number(cell.dataset.number.replace("inf", "Infinity"));
  const bucket = cell.textContent.match(/^(<=?|≤|>=?|≥)? ?(-?\d+(?:\.\d+)?)/);
  return bucket ? Number(bucket[2]) - (/[<≤]/.test(bucket[1] ?? "") ? 1e-9 : 0) : NaN;
}

for (const header of all("th")) {
  header.onclick = () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.children) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = header.closest("table").tBodies[0];
    const order = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
      const [x, y] = [place(a), place(b)];
      if (isNaN(x) !== isNaN(y)) return isNaN(x) ? 1 : -1; // blanks stay last
      return sign * (x - y || a.textContent.localeCompare(b.textContent, "en", { numeric: true }));
    };
    body.append(...[...body.rows].sort(order));
  };
  header.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    header.click();
  };
}

// The sandbox forbids navigator.clipboard, but a selection can be copied.
for (const button of all(".copy")) {
  button.onclick = () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}

function setUpEnlarging(dialog) {
  const [stage, zoom] = [dialog.querySelector(".stage"), dialog.querySelector(".zoom")];
  let current;
  const neighbour = (step) => {
    const shown = all("figure:not([hidden]) .enlarge", current.closest(".figures, .cards"));
    return shown[shown.indexOf(current) + step];
  };
  const setZoom = (on) => {
    zoom.textContent = stage.classList.toggle("zoomed", on) ? "Zoom out" : "Zoom in";
    stage.scrollTo((stage.scrollWidth - stage.clientWidth) / 2, (stage.scrollHeight - stage.clientHeight) / 2);
  };
  const show = (button) => {
    if (!button) return;
    current = button;
    const image = button.querySelector("img");
    stage.replaceChildren(image.cloneNode());
    dialog.querySelector("p").textContent = image.alt;
    for (const step of all(".previous, .next", dialog)) step.hidden = !neighbour(-1) && !neighbour(1);
    if (!dialog.open) dialog.showModal();
    // In a narrow window, a picture that fits would be no larger than it was.
    setZoom(stage.clientWidth < 1.25 * image.clientWidth);
  };
  for (const button of all(".enlarge")) button.onclick = () => show(button);
  stage.onclick = zoom.onclick = () => setZoom(!stage.classList.contains("zoomed"));
  dialog.querySelector(".previous").onclick = () => show(neighbour(-1));
  dialog.querySelector(".next").onclick = () => show(neighbour(1));
  dialog.querySelector(".close").onclick = () => dialog.close();
  dialog.onclose = () => current.focus();
  dialog.onkeydown = ({ key, target }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step && target !== stage) show(neighbour(step));
  };
}
setUpEnlarging(document.querySelector("dialog"));

function setUpGallery(gallery) {
  const { noun, fills, ...data } = JSON.parse(gallery.dataset.gallery);
  const decoded = (codes) => Object.fromEntries(data.facets.map(([name, values], place) => [name, values[codes[place]]]));
  const totals = data.totals?.map(([count, ...codes]) => [count, decoded(codes)]);
  const figures = all("figure", gallery).map((figure) => [figure, JSON.parse(figure.dataset.facets)]);
  const filters = all("select", gallery);
  const texts = all(".rest p, .rest pre", gallery).map((element) => [element, element.textContent]);
  const more = gallery.querySelector(".more");
  const labels = new Map(all("option", gallery).map((option) => [option, option.text]));
  const fits = (facets, chosen = filters) => chosen.every(({ name, value }) => !value || String(facets[name]) === value);
  // Each option says how many cases it would give, with the other filters as they are.
  const countOptions = (filter) => {
    const others = filters.filter((other) => other !== filter);
    const counts = new Map();
    for (const [count, facets] of totals.filter(([, facets]) => fits(facets, others))) {
      counts.set(facets[filter.name], (counts.get(facets[filter.name]) ?? 0) + count);
    }
    for (const option of [...filter.options].filter(({ value }) => value)) {
      option.text = `${labels.get(option)} \u00b7 ${grouped(counts.get(option.value) ?? 0)}`;
    }
  };
  const isChosen = ([facet, wanted]) => filters.some(({ name, value }) => name === facet && value === wanted);
  const filled = (placeholder, name) => {
    const named = fills.filter((fill) => fill[0] === name);
    const applying = named.filter(([, when]) => Object.entries(when).every(isChosen));
    return named.length ? applying.map(([, , text]) => text).join(" AND ") : placeholder;
  };
  const tally = (shown, drawn) => {
    if (!totals) return `Showing ${grouped(shown.length)} of ${grouped(drawn.length)} pictures.`;
    const total = totals.reduce((sum, [count, facets]) => sum + (fits(facets) ? count : 0), 0);
    const cases = shown.reduce((sum, figure) => sum + Number(figure.dataset.cases), 0);
    Object.assign(gallery.dataset, { total, shown: cases });
    if (!total) return `No ${noun} fit these filters.`;
    const none = drawn.length ? "" : " None of them has a picture here.";
    return `Showing ${grouped(cases)} of ${grouped(total)} ${noun}.${none}`;
  };
  const show = (limit) => {
    const drawn = figures.filter(([, facets]) => fits(facets)).map(([figure]) => figure);
    const shown = drawn.slice(0, limit);
    for (const [figure] of figures) figure.hidden = true;
    for (const figure of shown) figure.hidden = false;
    gallery.querySelector("output").value = tally(shown, drawn);
    if (totals) filters.forEach(countOptions);
    more.textContent = `Show ${grouped(drawn.length - shown.length)} more`;
    more.hidden = shown.length === drawn.length;
    for (const [element, text] of texts) element.textContent = text.replace(/\{(\w+)\}/g, filled);
    return shown;
  };
  gallery.onchange = () => show(FIRST_PICTURES);
  more.onclick = () => show(Infinity)[FIRST_PICTURES].querySelector("button").focus({ preventScroll: true });
  show(FIRST_PICTURES);
}
all(".gallery").forEach(setUpGallery);

// A clip stands still until it is played.
function setUpClip(clip) {
  const frames = all("img", clip);
  const [play, slider] = [clip.querySelector(".play"), clip.querySelector("input")];
  let timer = null;
  const show = (number) => {
    slider.value = number;
    frames.forEach((frame, index) => (frame.hidden = index + 1 !== number));
    clip.querySelector("output").value = `Frame ${number} of ${frames.length}`;
  };
  const setPlaying = (on) => {
    clearInterval(timer);
    timer = on ? setInterval(() => show((slider.valueAsNumber % frames.length) + 1), clip.dataset.stepMs) : null;
    play.textContent = on ? "Pause" : "Play";
  };
  play.onclick = () => setPlaying(timer === null);
  slider.oninput = () => {
    setPlaying(false);
    show(slider.valueAsNumber);
  };
  show(1);
}
all(".clip:has(img)").forEach(setUpClip);
