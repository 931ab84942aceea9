// The panel that shows one trial, or two side by side. trial.js draws what is in it.
//
// Clicking an element with `data-dir` opens the trial in that folder, relative to the page.
// `data-title` is the panel's title, and `data-tab` is the tab that it opens on. `data-detail` is
// the folder of its detail.jsonp, if that differs.
//
// The address says what is shown: #trial=DIR&with=DIR&tab=NAME. An open panel is one entry in the
// history, on top of the page's own, so Back closes it.

const dialog = $("#trial");
const TABS = { checks: "Checks", diff: "Diff", transcript: "Transcript", task: "Task" };
const VIEWS = { checks: checksView, diff: diffView, transcript: transcriptView, task: filesView };
const openers = () => [...document.querySelectorAll("[data-dir]")];

/** The page's trials. An address can open only these. A page may replace the functions. */
const trialSource = {
  find: (dir) => openers().find((opener) => opener.dataset.dir === dir)?.dataset,
  /** Return the folders that Previous and Next go through. */
  sequence: () => [...new Set(openers().map((opener) => opener.dataset.dir))],
  ofSameTask: () => [],
};

let panes = [];
let shownTab;
let isClosing = false;

function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const tab = Object.hasOwn(TABS, fields.get("tab")) ? fields.get("tab") : "checks";
  return { trial: fields.get("trial"), with: fields.get("with"), tab };
}

/** Change some fields of the address, and show the result. */
function goTo(changes) {
  const fields = Object.entries({ ...readAddress(), ...changes }).filter(([, value]) => value);
  const hash = `#${new URLSearchParams(fields)}`.replaceAll("%2F", "/").replaceAll("%40", "@");
  history[dialog.open ? "replaceState" : "pushState"]({ panel: true }, "", hash);
  showAddress();
}

function closePanel() {
  if (isClosing || !readAddress().trial) return;
  isClosing = true;
  history.back();
}

function showAddress() {
  const address = readAddress();
  isClosing = false;
  if (!address.trial) {
    const last = panes[0]?.dir;
    panes = [];
    if (!dialog.open) return;
    dialog.close();
    return openers().find((opener) => opener.dataset.dir === last && opener.matches(".mark"))?.focus({ preventScroll: true });
  }
  if (!history.state?.panel) {
    // The reader came by a link, so put the page itself under the panel for Back to return to.
    const { hash } = location;
    history.replaceState(null, "", location.href.split("#")[0]);
    history.pushState({ panel: true }, "", hash);
  }
  const isNewTab = address.tab !== shownTab;
  const kept = panes;
  shownTab = address.tab;
  panes = [...new Set([address.trial, address.with])].filter(Boolean).map((dir) => kept.find((pane) => pane.dir === dir) ?? newPane(dir));
  drawPanel();
  for (const pane of panes) {
    if (isNewTab || !kept.includes(pane)) drawPane(pane);
    if (isNewTab) pane.node.scrollTop = 0;
  }
  if (!dialog.open) dialog.showModal();
  if (!kept.length || !dialog.contains(document.activeElement) || document.activeElement.disabled) $(`#tab-${shownTab}`).focus();
}

/** Bring an open panel up to date with the page's trials. */
function refreshPanel() {
  if (!dialog.open) return;
  drawPanel();
  panes.forEach(loadPane);
}

function drawPanel() {
  if (!dialog.firstChild) dialog.append(el("header"), el("div", { class: "panes", role: "tabpanel" }));
  const [header, body] = dialog.children;
  patchChildren(header, panelHeader(), selectedRange());
  if ($("#compare")) $("#compare").value = panes[1]?.dir ?? "";
  for (const node of [...body.children]) if (!panes.some((pane) => pane.node === node)) node.remove();
  panes.forEach(({ node }, index) => body.children[index] !== node && body.insertBefore(node, body.children[index]));
  body.setAttribute("aria-label", TABS[shownTab]);
  dialog.classList.toggle("paired", panes.length > 1);
}

/** Return the folder of the trial that is `step` places after the open one, if there is one. */
function adjacentTrial(step) {
  const trial = trialSource.find(panes[0].dir);
  const dirs = trial ? trialSource.sequence(trial) : [];
  return dirs[dirs.indexOf(panes[0].dir) + step];
}

/** Open an adjacent trial. The second trial stays for as long as it is another of the same task. */
function stepTrial(step) {
  const dir = adjacentTrial(step);
  if (!dir) return;
  const other = trialSource.ofSameTask(trialSource.find(dir)).find((each) => each.dir === panes[1]?.dir && each.dir !== dir);
  goTo({ trial: dir, with: other?.dir });
}

function panelHeader() {
  const trial = trialSource.find(panes[0].dir);
  const stepper = (id, name, step) =>
    el("button", { id, class: "button", disabled: adjacentTrial(step) ? null : "", onclick: () => stepTrial(step) }, name);
  const others = (trial ? trialSource.ofSameTask(trial) : []).filter(({ dir }) => dir !== trial.dir);
  const compare = el("select", { id: "compare", class: "control", "aria-label": "Compare with", onchange: (e) => goTo({ with: e.target.value }) },
    el("option", { value: "" }, panes[1] ? "Show one trial" : "Compare with…"),
    others.map(({ dir, label, state }) => el("option", { value: dir, "data-key": dir }, `${plain(label)}: ${state}`)));
  const names = Object.keys(TABS);
  const tab = (name) =>
    el("button", { id: `tab-${name}`, role: "tab", "aria-selected": name === shownTab, tabindex: name === shownTab ? 0 : -1, onclick: () => goTo({ tab: name }) }, TABS[name]);
  const onkeydown = ({ key }) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (!move) return;
    goTo({ tab: names.at((names.indexOf(shownTab) + move) % names.length) });
    $(`#tab-${shownTab}`).focus();
  };
  return [
    el("div", { class: "titled" },
      el("h2", { id: "trial-title" }, plain((panes[1] && trial?.task?.name) || trial?.title || "Unknown trial")),
      el("button", { class: "button", onclick: closePanel }, "Close")),
    el("div", { class: "tools" },
      el("div", { role: "tablist", onkeydown }, names.map(tab)),
      el("div", { class: "steps" }, others.length && compare, stepper("previous-trial", "Previous", -1), stepper("next-trial", "Next", 1))),
  ];
}

function newPane(dir) {
  const pane = { dir, node: el("div", { class: "panel stack", tabindex: 0 }), status: "Loading…" };
  loadPane(pane);
  return pane;
}

function drawPane(pane) {
  const { dir, node, detail, status } = pane;
  const trial = trialSource.find(dir);
  const aliases = shownTab === "transcript" && raceTrials.get(detail?.id)?.aliases;
  const content = detail ? [facts(detail), aliases && note(aliases), ...VIEWS[shownTab](detail, dir)] : [note(status)];
  node.replaceChildren(el("h3", {}, plain(trial?.label ?? trial?.title)), ...content.filter(Boolean));
}

/** Draw a pane again only if what it shows has changed, so that the reader is not disturbed. */
function fillPane(pane, detail, status) {
  const content = JSON.stringify(detail ?? status);
  if (content === pane.content) return;
  Object.assign(pane, { content, detail, status });
  drawPane(pane);
}

function loadPane(pane) {
  const trial = trialSource.find(pane.dir);
  const say = (text) => fillPane(pane, null, text);
  pane.script = null;
  if (!trial) return say(`This page has no trial in ${pane.dir}.`);
  if (trial.unfinished) return say("This trial has not ended. Its checks, diff and transcript appear here when it does.");
  const load = (name, otherwise) => {
    const script = el("script", { src: urlOf(trial.detail ?? trial.dir, `${name}?${Date.now()}`) });
    script.onload = () => script.remove();
    script.onerror = () => {
      script.remove();
      if (script === pane.script) otherwise();
    };
    pane.script = script;
    document.head.append(script);
  };
  const missing = () =>
    say(`There are no details in ${pane.dir}. The trial has not ended, or this page was copied without its folders; "bakeoff report" writes them again.`);
  // The first release named the file detail.js.
  load("detail.jsonp", () => load("detail.js", missing));
}

/** Receive a trial's data. Each detail.jsonp is one call of this function. */
function bakeoffTrial(detail) {
  const pane = panes.find(({ script }) => script === document.currentScript);
  if (pane) fillPane(pane, detail);
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-dir]");
  if (opener) goTo({ trial: opener.dataset.dir, with: null, tab: opener.dataset.tab });
  else if (target === dialog) closePanel();
});

dialog.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const step = { j: 1, k: -1 }[event.key];
  if (step) stepTrial(step);
});
// The panel stays open until the address has changed, so that the two never disagree.
dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  closePanel();
});
dialog.addEventListener("close", () => dialog.open || closePanel());
for (const type of ["DOMContentLoaded", "popstate"]) addEventListener(type, showAddress);
