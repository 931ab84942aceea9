// The race's page: its commands, rounds, grid of tests, list of files and comparison.

const rounds = JSON.parse($("#history").textContent);
const thisRun = $("#patches").dataset.run;
const candidates = JSON.parse($("#patches").textContent).map(({ patch, extras, ...candidate }) => ({
  ...candidate,
  files: parsePatch(patch, extras),
  card: $(`.candidate[data-trial="${CSS.escape(candidate.trial)}"]`),
}));
const withPatches = candidates.filter(({ files }) => files.size);
const shownName = (key) => plain(candidates.find((candidate) => candidate.key === key)?.name ?? key);
const shellQuoted = (text) => `'${text.replaceAll("'", `'"'"'`)}'`;

function describeTrials() {
  const evidenceIn = (card) => () => [card.querySelector(".evidence").cloneNode(true)];
  for (const { trial, status, card, files } of candidates) {
    raceTrials.set(trial, { result: status, evidence: evidenceIn(card), files });
  }
  for (const card of document.querySelectorAll(".other")) {
    const aliases = card.querySelector(".aliases")?.textContent;
    raceTrials.set(card.dataset.trial, { result: card.dataset.role, evidence: evidenceIn(card), aliases });
  }
}

async function copyCommand(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/** Put a field under each command to revise, whose text becomes its --feedback. */
function addFeedbackFields() {
  for (const row of document.querySelectorAll('[data-command="Revise"]')) {
    const code = row.querySelector("code");
    const command = code.textContent;
    const oninput = ({ target: { value } }) => (code.textContent = value.trim() ? `${command} --feedback ${shellQuoted(value)}` : command);
    row.append(el("input", { class: "control", placeholder: "Feedback to add to this command", "aria-label": "Feedback", oninput }));
  }
}

function appliedText({ agent, commit, branch }) {
  const where = branch ? `on the branch ${branch}` : commit ? `as commit ${commit.slice(0, 12)}` : "to the working tree";
  return plain(`${shownName(agent)}'s patch was applied ${where}.`);
}

function showHistory() {
  const link = ({ id, number }) => el("a", { href: `../${encodeURIComponent(id)}/report.html` }, `Round ${number}`);
  for (const round of rounds.filter(({ applied }) => applied)) {
    const isHere = round.id === thisRun;
    const candidate = candidates.find(({ trial }) => trial === round.applied.trial);
    const problem = candidate?.problem && plain(` It is not eligible: it ${candidate.problem}.`);
    $("#applied").append(el("p", { class: problem ? "ineligible" : null }, !isHere && [link(round), ": "], appliedText(round.applied), problem));
    candidate?.card.querySelector(".tag").after(" ", el("span", { class: "tag good" }, "applied"));
  }
  if (rounds.length < 2) return;
  const outcome = ({ verified, winner, evidence }) =>
    !verified ? "not verified" : winner ? `${shownName(winner)} won${evidence ? ` (evidence: ${evidence})` : ""}` : "nobody won";
  const item = (round) =>
    el("li", { "aria-current": round.id === thisRun ? "page" : null },
      round.id === thisRun ? el("b", {}, `Round ${round.number} (this page)`) : link(round),
      `: ${outcome(round)} `, el("code", { class: "dim" }, round.id),
      round.feedback && el("div", { class: "dim feedback" }, `Feedback: ${plain(round.feedback)}`));
  $("#rounds").append(el("ul", { class: "card" }, rounds.map(item)));
  $("#rounds").hidden = false;
}

/** Show a mark's output under its row of the grid, or hide it again. */
function toggleOutcome(mark) {
  const wasOpen = mark.ariaExpanded === "true";
  $("#tests .output-row")?.remove();
  $('#tests [aria-expanded="true"]')?.setAttribute("aria-expanded", "false");
  if (wasOpen) return;
  const row = mark.closest("tr");
  const text = $(`#candidates [data-outcome="${mark.dataset.shows}"] pre`).textContent;
  const output = el("div", {}, el("b", {}, mark.getAttribute("aria-label")), el("pre", { tabindex: 0 }, text));
  row.after(el("tr", { class: "output-row" }, el("td", { class: "cell", colspan: row.cells.length }, output)));
  mark.setAttribute("aria-expanded", "true");
}

function openFold(fold) {
  fold.open = true;
  fold.ontoggle();
}

/** Go to the difference after `last`, or else the first, and return it. A file with no marked rows counts as one. */
function goToNextDifference(body, last) {
  const folds = [...body.querySelectorAll(".diff-file:not([data-same])")];
  const stopsIn = (fold) => {
    openFold(fold);
    const rows = [...fold.querySelectorAll("[data-difference]")].sort((a, b) => a.dataset.difference - b.dataset.difference);
    return rows.length ? rows : [fold];
  };
  const at = folds.findIndex((fold) => fold.contains(last));
  const stops = at < 0 ? [] : stopsIn(folds[at]);
  const next = stops[stops.indexOf(last) + 1] ?? stopsIn(folds[(at + 1) % folds.length])[0];
  body.querySelector(".current")?.classList.remove("current");
  next.classList.add("current");
  next.scrollIntoView({ block: next.matches(".line") ? "center" : "start" });
  return next;
}

/** Add the comparison. Return a function that shows one candidate's change to one file in it. */
function addComparison() {
  const body = el("div");
  // The pair is kept in the query, because the links to sections and the trial panel replace the fragment.
  const address = new URLSearchParams(location.search);
  const chooser = (label, field, first) => {
    const options = withPatches.map(({ name, status }, index) => el("option", { value: String(index) }, `${plain(name)} (${status})`));
    const select = el("select", { class: "control", "aria-label": label, onchange: () => choose() }, options, first > 0 && el("option", { value: "none" }, "nothing"));
    const wanted = address.get(field);
    const index = wanted === "" && first > 0 ? withPatches.length : withPatches.findIndex(({ key }) => key === wanted);
    select.selectedIndex = index < 0 ? first : index;
    return select;
  };
  const selects = [chooser("Left candidate", "left", 0), chooser("Right candidate", "right", 1)];
  let difference = null;
  const next = el("button", { class: "button", onclick: () => (difference = goToNextDifference(body, difference)) }, "Next difference");
  const chosen = () => [...new Set(selects.map(({ value }) => withPatches[value]).filter(Boolean))];
  const draw = () => {
    const commands = selects.map(({ value }) => el("div", {}, withPatches[value]?.card.querySelector('[data-command="Apply"]')?.cloneNode(true)));
    body.replaceChildren(el("div", { class: "pair commands" }, commands), drawPatches(chosen()));
    next.disabled = chosen().length < 2 || !body.querySelector(".diff-file:not([data-same])");
  };
  const choose = () => {
    const [left, right] = selects.map(({ value }) => withPatches[value]?.key ?? "");
    history.replaceState(null, "", `?${new URLSearchParams({ left, right })}#comparison`);
    draw();
  };
  $("#comparison").append(el("div", { class: "pair choosers" }, el("div", {}, selects[0]), el("div", {}, selects[1], next)), body);
  draw();
  return (candidate, path) => {
    if (!chosen().includes(candidate)) {
      selects[1].value = withPatches.indexOf(candidate);
      choose();
    }
    const fold = [...body.querySelectorAll(".diff-file")].find(({ dataset }) => dataset.path === (candidate.files.get(path).movedTo ?? path));
    openFold(fold);
    fold.scrollIntoView();
    fold.firstChild.focus({ preventScroll: true });
  };
}

function addFileList(show) {
  const row = (path) => {
    const files = withPatches.map((candidate) => candidate.files.get(path));
    const repeated = files.filter((file, i) => files.findIndex((other) => sameChange(file, other)) === i && files.slice(i + 1).some((other) => sameChange(file, other)));
    const cell = (file, i) => {
      const group = repeated.findIndex((other) => sameChange(file, other));
      const letter = group >= 0 && el("span", { class: "tag good twin", title: "identical changes share a letter" }, String.fromCharCode(65 + group));
      return el("td", { class: "cell" }, file && el("button", { onclick: () => show(withPatches[i], path) }, fileFacts(file), " ", letter));
    };
    const changers = changersOf(path, withPatches);
    const shared = changers > 1 && el("small", {}, `changed by ${changers} of ${withPatches.length}`);
    return el("tr", {}, el("th", { scope: "row" }, el("code", {}, visible(path)), shared), files.map(cell));
  };
  const head = el("tr", {}, el("th", {}, "File"), withPatches.map(({ name }) => el("th", {}, plain(name))));
  $("#files").append(
    el("div", { class: "card scroll", tabindex: 0, role: "group", "aria-label": "Files by candidate" },
      el("table", { class: "matrix" }, el("thead", {}, head), el("tbody", {}, changedPaths(withPatches).map(row)))));
}

describeTrials();
showHistory();
if (withPatches.length) addFileList(addComparison());
addFeedbackFields();
document.addEventListener("click", ({ target }) => {
  if (target.matches(".command button")) copyCommand(target);
  else if (target.matches("[data-shows]")) toggleOutcome(target);
});
