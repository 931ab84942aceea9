// Keep the page up to date. A page opened from disk cannot fetch files, so it loads itself in a
// hidden frame, and that frame posts its sections back. A finished page looks too, less often,
// because its run may be resumed.

const REFRESH_SECONDS = { running: 2, finished: location.protocol === "file:" ? 5 : 60 };
const GRACE_SECONDS = 15;
const liveParts = () => [...document.querySelectorAll("[data-live]")];
const now = () => Date.now() / 1000;
let frame;
let latest;
let isHeldBack = false;
let drawnState = "Running";
let lastTick = now();
let lastRequest = now();
let awakeSince = -Infinity;

/** Return what the page needs of itself for an update. */
function snapshot() {
  return { title: document.title, json: $("#data").textContent, parts: liveParts().map((part) => part.innerHTML) };
}

/**
 * Return "Running" unless an update is overdue. A live run rewrites the page on a timer, even while
 * every agent waits for its model. After this computer has slept, the state is "Waiting" until the
 * run has had time to write again. After that it is "Stopped".
 */
function runState() {
  const isOverdue = (since) => now() - since > 2 * data.pause + GRACE_SECONDS;
  if (!data.running || !isOverdue(data.written)) return "Running";
  return isOverdue(awakeSince) ? "Stopped" : "Waiting";
}

function showAge() {
  const seconds = Math.max(0, now() - data.written);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= size) ?? [1, "s"];
  const hint = " The run was killed or is suspended. If it was killed, run the same command again to resume it.";
  const text = `Updated ${Math.floor(seconds / size)} ${unit} ago.${drawnState === "Stopped" ? hint : ""}`;
  if ($("#age")) patchChildren($("#age"), [new Text(text)], selectedRange());
}

/** Change the words of a running benchmark's section to those of one that has gone silent. */
function markSilent(part) {
  part.querySelector("#run-state")?.replaceWith(el("span", { id: "run-state", class: "tag warn" }, drawnState));
  for (const notice of part.querySelectorAll(".notices li")) notice.textContent = notice.textContent.replace(/^Still running/, "Unfinished");
}

/** Return the elements that mark the reader's place in the page, the best one first. */
function pageAnchors() {
  const top = $(".bar").offsetHeight;
  const isInView = (node) => node && node.getBoundingClientRect().bottom > top && node.getBoundingClientRect().top < innerHeight;
  const sections = [...document.querySelectorAll("main section")].filter(isInView);
  const inUse = [selectedRange()?.startContainer.parentElement, document.activeElement].filter(isInView);
  const starting = sections.find((section) => section.getBoundingClientRect().top >= top && section.getBoundingClientRect().top < innerHeight / 2);
  return [...inUse.map((node) => node.closest("main section")), ...(scrollY ? [starting, ...sections] : [])].filter(Boolean);
}

/** Return the rows that mark the reader's place in the grid, which scrolls on its own. */
function gridAnchors() {
  const box = grid.parentNode;
  if (!box.scrollTop) return [];
  const [top, bottom] = [grid.tHead.getBoundingClientRect().bottom, box.getBoundingClientRect().bottom];
  const rows = [...grid.tBodies[0].rows].filter((row) => row.getBoundingClientRect().bottom > top && row.getBoundingClientRect().top < bottom);
  return [...rows.filter((row) => row.contains(document.activeElement)), ...rows];
}

/** Note where the anchors are. Return a function that scrolls the first that remains back there. */
function rememberPlace(scroller, anchors) {
  const topOf = (node) => node.getBoundingClientRect().top;
  const tops = anchors.map(topOf);
  return () => {
    const index = anchors.findIndex((node) => node.isConnected);
    const moved = index < 0 ? 0 : topOf(anchors[index]) - tops[index];
    if (Math.abs(moved) >= 0.5) scroller.scrollBy(0, Math.round(moved));
  };
}

/** Draw the latest update. Selected text keeps its old wording until it is no longer selected. */
function redraw() {
  const places = [rememberPlace(window, pageAnchors()), rememberPlace(grid.parentNode, gridAnchors())];
  const selected = selectedRange();
  isHeldBack = !!selected;
  readData(latest.json);
  drawnState = runState();
  if (drawnState === "Stopped") {
    for (const trial of data.tasks.flatMap((task) => task.cells.flat())) if (trial[0] === "running") trial[0] = "unscored";
  }
  document.title = latest.title;
  liveParts().forEach((part, index) => {
    const fresh = el("div");
    fresh.innerHTML = latest.parts[index];
    if (drawnState !== "Running") markSilent(fresh);
    makeSortable(fresh);
    patchChildren(part, fresh.childNodes, selected);
  });
  drawGrid(selected);
  showAge();
  cueOverflows();
  for (const restore of places) restore();
  refreshPanel();
}

function requestUpdate() {
  if (frame?.isConnected && !frame.dataset.loaded && now() - lastRequest < GRACE_SECONDS) return;
  lastRequest = now();
  frame?.remove();
  const onload = ({ target }) => (target.dataset.loaded = "yes");
  frame = el("iframe", { hidden: "", onload, src: new URL(`?${Date.now()}#probe`, location) });
  document.body.append(frame);
}

function tick() {
  if (document.hidden) return;
  // After a gap, the computer slept or the tab was hidden: give the run time to show that it lives.
  if (now() - lastTick > 5 && drawnState !== "Stopped") awakeSince = now();
  lastTick = now();
  if (runState() !== drawnState || (isHeldBack && !selectedRange())) redraw();
  showAge();
  if (Math.abs(now() - lastRequest) >= REFRESH_SECONDS[data.running ? "running" : "finished"] - 0.1) requestUpdate();
}

function receiveUpdate({ source, data: update }) {
  if (source !== frame?.contentWindow || update.json === latest.json) return;
  latest = update;
  redraw();
}

if (isUpdateFrame) {
  parent.postMessage(snapshot(), "*");
} else {
  latest = snapshot();
  makeSortable(document);
  readData(latest.json);
  if (runState() !== drawnState) redraw();
  else drawGrid();
  showAge();
  addEventListener("message", receiveUpdate);
  setInterval(tick, 1000);
}
