// The task-by-agent grid. Only the rows that are shown are built, so a large root opens at once.

const grid = $("#grid");
const MARKS_AT_A_TIME = 800;
const BY_NAME = "task";
const BY_RATE = "solved";
let data;
let pages = 1;
let trialsByDir;
// The column is BY_NAME, BY_RATE or "agent:KEY".
let order = { column: BY_NAME, sign: 1 };

/** Return the solve rate of one cell's trials, or NaN if none was scored. */
function rateOf(trials) {
  const having = (state) => trials.filter((trial) => trial[0] === state).length;
  return having("solved") / (having("solved") + having("failed"));
}

/** Take in the page's data. Agents keep their columns when an update changes their ranks. */
function readData(json) {
  const earlier = data?.agents ?? [];
  data = JSON.parse(json);
  const keys = [...new Set([...earlier, ...data.agents].map((agent) => agent.key))];
  const columns = keys.map((key) => data.agents.findIndex((agent) => agent.key === key)).filter((i) => i >= 0);
  data.agents = columns.map((i) => data.agents[i]);
  trialsByDir = null;
  const onlyControls = data.agents.every((agent) => agent.control);
  for (const task of data.tasks) {
    task.cells = columns.map((i) => task.cells[i]);
    task.rates = task.cells.map(rateOf);
    task.scored = task.rates.filter((rate, i) => !isNaN(rate) && (onlyControls || !data.agents[i].control));
    task.rate = task.scored.reduce((sum, rate) => sum + rate, 0) / task.scored.length;
  }
  data.tasks.sort((a, b) => compareText(a.name, b.name));
}

const FILTERS = {
  all: () => true,
  split: (task) => new Set(task.scored).size > 1,
  none: (task) => task.rate === 0,
  every: (task) => task.rate === 1,
  errors: (task) => task.cells.flat().some(([state]) => state === "error"),
};

function chosenTasks() {
  const typed = $("#search").value.trim().toLowerCase();
  const tasks = data.tasks.filter(FILTERS[$("#only").value]).filter((task) => task.name.toLowerCase().includes(typed));
  const { column, sign } = order;
  if (column === BY_NAME) return sign > 0 ? tasks : tasks.reverse();
  const index = data.agents.findIndex(({ key }) => `agent:${key}` === column);
  const rate = (task) => (column === BY_RATE ? task.rate : task.rates[index]);
  return tasks.sort((a, b) => compareFigures(rate(a), rate(b), sign));
}

function gridHeader(name, column, kind) {
  const onclick = () => {
    order = { column, sign: order.column === column ? -order.sign : 1 };
    drawGrid();
  };
  const sorted = order.column !== column ? null : order.sign > 0 ? "ascending" : "descending";
  return el("th", { class: kind, "aria-sort": sorted, "data-key": column }, el("button", { onclick }, name));
}

/** Return one task's trials for each agent, in the form that trial.js opens. */
function trialsOf(task) {
  return task.cells.map((trials, column) =>
    trials.map(([state, repeat, dir]) => {
      const label = `${data.agents[column].name} · run ${repeat}`;
      const unfinished = state === "running" || state === "pending" ? state : null;
      return { dir, task, state, unfinished, label, title: `${task.name} · ${label}`, detail: data.details[dir] };
    }),
  );
}

trialSource.find = (dir) => {
  trialsByDir ??= new Map(data.tasks.flatMap(trialsOf).flat().map((trial) => [trial.dir, trial]));
  return trialsByDir.get(dir);
};
trialSource.sequence = (trial) => {
  const chosen = chosenTasks();
  return (chosen.includes(trial.task) ? chosen : data.tasks).flatMap((task) => task.cells.flat().map(([, , dir]) => dir));
};
trialSource.ofSameTask = (trial) => trialsOf(trial.task).flat();

function gridRow(task) {
  const { name, rate } = task;
  const cell = (trials, column) => {
    const mark = ({ state, title, dir }) => {
      return el("button", {
        id: `mark-${dir}`,
        class: `mark ${state}`,
        tabindex: -1,
        title: `${title}: ${state}`,
        "aria-label": `${title}: ${state}`,
        "data-dir": dir,
        "data-title": title,
      });
    };
    return el("td", { "data-key": data.agents[column].key }, el("div", { class: "marks" }, trials.map(mark)));
  };
  const solved = el("td", { class: "figure dim" }, isNaN(rate) ? "-" : `${Math.round(rate * 100)}%`);
  return el("tr", {}, el("th", { scope: "row" }, name), trialsOf(task).map(cell), solved);
}

/** Draw the chosen tasks. Text in the range `selected` is left as it is. */
function drawGrid(selected = null) {
  const tasks = chosenTasks();
  const perRow = Math.max(8, tasks[0]?.cells.flat().length ?? 0);
  const shown = tasks.slice(0, pages * Math.ceil(MARKS_AT_A_TIME / perRow));
  const agents = data.agents.map(({ key, name }) => gridHeader(name, `agent:${key}`));
  const tabStop = grid.querySelector('.mark[tabindex="0"]');
  patchChildren(grid, [
    el("thead", {}, el("tr", {}, gridHeader("Task", BY_NAME), agents, gridHeader("Solved", BY_RATE, "figure"))),
    el("tbody", {}, shown.map(gridRow)),
  ], selected);
  (tabStop?.isConnected ? tabStop : grid.querySelector(".mark"))?.setAttribute("tabindex", 0);
  cueOverflow(grid.parentNode);
  $("#more").hidden = shown.length === tasks.length;
  const number = (list) => list.length.toLocaleString("en");
  $("#shown").textContent = shown.length < data.tasks.length ? `Showing ${number(shown)} of ${number(data.tasks)} tasks.` : "";
}

/** Return the mark above or below this one, skipping tasks that its agent did not try. */
function markInAdjacentRow(mark, sibling) {
  const cell = mark.closest("td");
  const place = [...mark.parentNode.children].indexOf(mark);
  for (let row = cell.parentNode[sibling]; row; row = row[sibling]) {
    const marks = row.cells[cell.cellIndex].querySelectorAll(".mark");
    if (marks.length) return marks[Math.min(place, marks.length - 1)];
  }
}

grid.addEventListener("keydown", (event) => {
  const mark = event.target.closest(".mark");
  if (!mark) return;
  const row = [...mark.closest("tr").querySelectorAll(".mark")];
  const move = {
    ArrowLeft: () => row[row.indexOf(mark) - 1],
    ArrowRight: () => row[row.indexOf(mark) + 1],
    ArrowUp: () => markInAdjacentRow(mark, "previousElementSibling"),
    ArrowDown: () => markInAdjacentRow(mark, "nextElementSibling"),
  }[event.key];
  if (!move) return;
  event.preventDefault();
  move()?.focus();
});

// Tab stops only once in the grid, at the mark that last had the focus.
grid.addEventListener("focusin", ({ target }) => {
  if (!target.matches(".mark")) return;
  grid.querySelector('.mark[tabindex="0"]').tabIndex = -1;
  target.tabIndex = 0;
});

$("#search").oninput = $("#only").onchange = () => {
  pages = 1;
  drawGrid();
};
// After Back, a browser puts the filters' values back late, and sends no event for it.
if (!isUpdateFrame) addEventListener("pageshow", () => setTimeout(() => drawGrid()));
$("#more").onclick = () => {
  pages *= 2;
  drawGrid();
};
