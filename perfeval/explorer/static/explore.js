// The server renders each address whole. This swaps in what changed, and adds the keys.
"use strict";

const byId = (id) => document.getElementById(id);
const dialog = document.querySelector("dialog");
const parts = [...document.querySelectorAll("[data-part]")];
const served = new Map(parts.map((part) => [part, part.innerHTML]));
let pending = null;

async function go(url, { push = true } = {}) {
  pending?.abort();
  const request = (pending = new AbortController());
  document.body.setAttribute("aria-busy", "true");
  try {
    const response = await fetch(url, { signal: request.signal });
    const text = await response.text();
    if (response.headers.get("Content-Type")?.startsWith("text/plain")) throw new Error(text);
    const page = new DOMParser().parseFromString(text, "text/html");
    if (!page.querySelector("main")) throw new Error(`The server answered ${response.status}.`);
    const turned = pageNumber(url) !== pageNumber(location.href);
    if (push && new URL(url, location).href !== location.href) history.pushState(null, "", url);
    show(page);
    if (turned && !dialog.open && byId("objects")?.getBoundingClientRect().top < 0) {
      byId("objects").scrollIntoView();
      byId("total").focus({ preventScroll: true });
    }
    say(byId("total")?.textContent ?? "");
  } catch (error) {
    if (request.signal.aborted) return;
    const cause = error instanceof TypeError ? "The server does not answer." : error.message;
    say(`${cause} See the terminal in which perfeval explore runs.`, true);
  }
  if (pending === request) document.body.removeAttribute("aria-busy");
}

const pageNumber = (url) => new URL(url, location).searchParams.get("page") ?? "1";

function say(text, isError = false) {
  byId("status").textContent = text;
  byId("status").classList.toggle("error", isError);
}

function show(page) {
  const focused = document.activeElement;
  const caret = focused.id === "where" ? focused.selectionStart : null;
  const folds = [...document.querySelectorAll("details:not(.menu)")].map((one) => [one.id, one.open]);
  for (const part of parts) {
    const fresh = page.querySelector(`[data-part="${part.dataset.part}"]`);
    if (served.get(part) === fresh.innerHTML) continue;
    served.set(part, fresh.innerHTML);
    keepPictures(part, fresh);
    part.replaceChildren(...fresh.childNodes);
  }
  for (const [id, isOpen] of folds) if (byId(id)) byId(id).open = isOpen;
  if (!focused.isConnected) {
    const fallback = byId("object-title") ?? byId("total");
    (byId(focused.id) ?? fallback)?.focus({ preventScroll: true });
    if (caret !== null) byId("where").setSelectionRange(caret, caret);
  }
  showDialog();
}

// A picture that is there already stays, and does not flicker.
function keepPictures(part, fresh) {
  const loaded = new Map([...part.querySelectorAll("img")].map((old) => [old.getAttribute("src"), old]));
  for (const picture of fresh.querySelectorAll("img")) {
    const source = picture.getAttribute("src");
    if (loaded.has(source)) picture.replaceWith(loaded.get(source));
    loaded.delete(source);
  }
}

function showDialog() {
  const key = new URLSearchParams(location.search).get("object");
  if (byId("close")) {
    dialog.dataset.object = key;
    if (!dialog.open) dialog.showModal();
  } else if (dialog.open) {
    dialog.close();
    byId(`object-${dialog.dataset.object}`)?.focus();
  }
}

function submit(form) {
  const pairs = [...new FormData(form)].filter(([, text]) => text.trim());
  go(`/?${new URLSearchParams(pairs)}`);
}

document.addEventListener("click", (event) => {
  const target = event.target === dialog ? byId("close") : event.target;
  const link = target.closest("a[href]:not([download])") ?? target.closest(".list tbody tr")?.querySelector("a");
  if (!target.closest(".menu")) byId("export")?.removeAttribute("open");
  if (target.id === "copy") {
    navigator.clipboard.writeText(byId("command").textContent).then(() => (target.textContent = "Copied"));
  }
  if (target.dataset.completes) complete(target.dataset.completes);
  if (!link || event.ctrlKey || event.metaKey || (event.shiftKey && !link.dataset.withShift)) return;
  event.preventDefault();
  go(event.shiftKey ? link.dataset.withShift : link.getAttribute("href"));
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  submit(event.target);
});

// Keys move a slider or a list in steps, and only the last is wanted.
let settling = 0;
document.addEventListener("change", ({ target }) => {
  if (target.id === "where") return;
  clearTimeout(settling);
  settling = setTimeout(() => target.isConnected && submit(target.form), 200);
});

document.addEventListener("input", ({ target }) => {
  if (target.type === "range") {
    pending?.abort(); // its answer would put the slider back
    target.form.querySelector("[type=number]").value = target.value;
  }
  if (target.id === "where") hint();
});

// The names of the columns that fit the word at the caret.
function wordAtCaret() {
  const before = byId("where").value.slice(0, byId("where").selectionStart);
  const isInText = before.split("'").length % 2 === 0;
  return isInText ? "" : before.match(/[\p{L}\w]*$/u)[0];
}

function hint() {
  const [word, hints] = [wordAtCaret().toLowerCase(), byId("hints")];
  if (!hints) return;
  const names = /^(\d.*|and|or|not|in|is|)$/.test(word) ? [] : JSON.parse(hints.dataset.columns);
  const fitting = names.filter((name) => name.toLowerCase().includes(word));
  fitting.sort((a, b) => a.toLowerCase().indexOf(word) - b.toLowerCase().indexOf(word) || a.length - b.length);
  hints.replaceChildren(
    ...fitting.slice(0, 12).map((name) => {
      const button = Object.assign(document.createElement("button"), { textContent: name });
      button.dataset.completes = name;
      return button;
    }),
  );
  hints.hidden = !fitting.length;
}

function complete(name) {
  const field = byId("where");
  field.setRangeText(`${name} `, field.selectionStart - wordAtCaret().length, field.selectionStart, "end");
  field.focus();
  hint();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") byId("export")?.removeAttribute("open");
  const firstHint = document.querySelector("#hints:not([hidden]) button");
  if (event.target.id === "where" && firstHint) {
    if (event.key === "Escape" || event.key === "Enter") byId("hints").hidden = true;
    if (event.key === "Tab" && !event.shiftKey) {
      event.preventDefault();
      complete(firstHint.dataset.completes);
    }
  }
  if (event.target.matches("input, select")) return;
  const link = [...dialog.querySelectorAll("[data-key]")].find((one) => one.dataset.key === event.key);
  if (link || (event.key === "/" && !dialog.open)) {
    event.preventDefault();
    if (link) go(link.getAttribute("href"));
    else byId("where").focus();
  }
});

dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  byId("close").click();
});
addEventListener("popstate", () => go(location.href, { push: false }));
if (matchMedia("(max-width: 900px)").matches) for (const id of ["charts", "findings"]) byId(id)?.removeAttribute("open");
showDialog();
