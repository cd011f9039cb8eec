const FIRST_PICTURES = 12;

// Buttons and not links: an anchor would reload MLflow's sandboxed frame.
for (const button of document.querySelectorAll("nav button")) {
  button.onclick = () => document.getElementById(button.dataset.section).scrollIntoView();
}

for (const header of document.querySelectorAll("th")) {
  header.onclick = () => {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of header.parentNode.children) other.ariaSort = null;
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = header.closest("table").tBodies[0];
    const order = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
      const [x, y] = [a.dataset.number, b.dataset.number];
      if (x && y) return sign * (x - y);
      if (x || y) return x ? -1 : 1; // blanks stay last
      return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
    };
    body.append(...[...body.rows].sort(order));
  };
}

for (const figure of document.querySelectorAll("figure")) {
  figure.onclick = () => figure.classList.toggle("large");
}

for (const gallery of document.querySelectorAll(".gallery")) {
  const figures = [...gallery.querySelectorAll("figure")];
  const filters = [...gallery.querySelectorAll("select")];
  const more = gallery.querySelector(".more");
  const show = (limit) => {
    const chosen = figures.filter((figure) => {
      const facets = JSON.parse(figure.dataset.facets);
      return filters.every(({ name, value }) => !value || facets[name] === value);
    });
    const shown = new Set(chosen.slice(0, limit));
    for (const figure of figures) figure.hidden = !shown.has(figure);
    gallery.querySelector("output").value = `${shown.size} of ${chosen.length}`;
    more.hidden = shown.size === chosen.length;
  };
  gallery.onchange = () => show(FIRST_PICTURES);
  more.onclick = () => show(Infinity);
  show(FIRST_PICTURES);
}
