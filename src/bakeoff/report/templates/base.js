"use strict";
// The code that every page shares: the theme switch, and tables that sort and scroll.

const $ = (selector) => document.querySelector(selector);
const compareText = new Intl.Collator("en", { numeric: true }).compare;

/** Create an element. Children that are strings become text nodes, so they cannot add markup. */
function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const THEME_KEY = "bakeoff-theme";

/** Return the theme that the reader chose earlier, if any. */
function savedTheme() {
  const [key, theme] = window.name.split("=");
  if (key === THEME_KEY) return theme;
  try {
    return localStorage.getItem(THEME_KEY);
  } catch {
    return null;
  }
}

/** Save the theme for other tabs, and in the window's name, which survives a reload without storage. */
function saveTheme(theme) {
  window.name = `${THEME_KEY}=${theme}`;
  try {
    localStorage.setItem(THEME_KEY, theme);
  } catch {
    // The browser refuses storage.
  }
}

if (["light", "dark"].includes(savedTheme())) document.documentElement.dataset.theme = savedTheme();

$("#theme").onclick = () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  saveTheme(dataset.theme);
};

/** Return the number in a cell such as "$1,200.50", "-3.0 ±1.2" or "2m05s", or else NaN. */
function parseFigure(text) {
  const parts = [...text.replaceAll(",", "").matchAll(/(-?[\d.]*\d)([hms]?)/g)];
  if (!parts[0]?.[2]) return Number(parts[0]?.[1]);
  return parts.reduce((sum, [, amount, unit]) => sum + amount * { h: 3600, m: 60, s: 1 }[unit], 0);
}

/** Compare two numbers for sorting. NaN comes last in either direction. */
function compareFigures(a, b, sign) {
  return isNaN(a) - isNaN(b) || sign * (a - b) || 0;
}

// The heading and direction that the reader chose for each table. A live update may add columns,
// so a column's position would not identify it.
const tableOrders = new Map();

function sortTable(table, heading, sign) {
  const headers = [...table.tHead.rows[0].cells];
  const column = headers.findIndex((header) => header.textContent === heading);
  if (column < 0) return;
  const figures = headers[column].classList.contains("figure");
  const text = (row) => row.cells[column].textContent.trim();
  const rows = [...table.tBodies[0].rows].sort((a, b) =>
    figures
      ? compareFigures(parseFigure(text(a)), parseFigure(text(b)), sign)
      : sign * compareText(text(a), text(b)),
  );
  table.tBodies[0].append(...rows);
  for (const header of headers) header.removeAttribute("aria-sort");
  headers[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  tableOrders.set(table.id, [heading, sign]);
}

function makeSortable(scope) {
  for (const table of scope.querySelectorAll("table.sortable")) {
    for (const header of table.tHead.rows[0].cells) {
      if (header.children.length) continue;
      const heading = header.textContent;
      const onclick = ({ target }) => {
        const first = header.classList.contains("figure") ? -1 : 1;
        const [sorted, sign] = tableOrders.get(table.id) ?? [];
        sortTable(target.closest("table"), heading, sorted === heading ? -sign : first);
      };
      header.dataset.key = heading;
      header.replaceChildren(el("button", { onclick }, heading));
    }
    if (tableOrders.has(table.id)) sortTable(table, ...tableOrders.get(table.id));
  }
}

/** Mark a box that has more columns than fit, so that style.css can show a cue. */
function cueOverflow(box) {
  const hidden = box.scrollWidth - box.clientWidth;
  if (hidden > 1) box.dataset.overflow = box.scrollLeft < hidden - 1 ? "more" : "end";
  else delete box.dataset.overflow;
}

const cueOverflows = () => document.querySelectorAll(".scroll").forEach(cueOverflow);
for (const type of ["DOMContentLoaded", "resize"]) addEventListener(type, cueOverflows);
addEventListener("scroll", ({ target }) => target.matches?.(".scroll") && cueOverflow(target), true);

// live.js reloads the page in a hidden frame and copies its tables, so they must stay unchanged there.
const isUpdateFrame = location.hash === "#probe" && parent !== window;
if (!$("[data-live]")) makeSortable(document); // a live page first takes a copy of its tables
