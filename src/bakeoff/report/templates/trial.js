// The views of one trial: its facts, checks, diff, transcript and task. trial_panel.js shows them.

// A race judges its trials together, so their own files have no verdict. race.js fills this in, by trial id.
const raceTrials = new Map();

/** Remove terminal escape codes, and replace control and bidirectional characters, like core.text.printable. */
function plain(text) {
  return String(text ?? "")
    .replace(/\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))|\r(?=\n)/g, "")
    .replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

const note = (text) => el("p", { class: "note" }, plain(text));
const urlOf = (dir, name) => `${dir.split("/").map(encodeURIComponent).join("/")}/${name}`;

function block(label, text, kind = "", open = true) {
  const attributes = { class: `card block ${kind}`, open: open ? "" : null };
  return el("details", attributes, el("summary", {}, plain(label)), el("pre", {}, plain(text)));
}

/** Return a block for a model's reply, with its fenced code styled as code. */
function reply(label, text) {
  const parts = plain(text).split(/^(`{3,})[^`\n]*\n([^]*?)^\1[ \t]*$/m);
  const shown = parts.map((part, i) => i % 3 !== 1 && part.trim() && el("pre", { class: i % 3 ? "code" : null }, part.replace(/^\n+/, "").trimEnd()));
  return el("details", { class: "card block reply prose", open: "" }, el("summary", {}, label), shown);
}

function checksView({ id, verdict, message, hint, exit_status, refused_hosts }) {
  const check = ({ name, passed, message }) =>
    el("div", { class: "check" },
      el("span", { class: `mark ${passed ? "solved" : "failed"}`, role: "img", "aria-label": passed ? "passed" : "failed" }),
      el("div", {}, plain(name), message && el("pre", {}, plain(message))));
  const inRace = raceTrials.get(id);
  const hinted = (text, hint) => (hint ? `${text}\nHint: ${hint}` : text);
  const ending = exit_status === "Submitted" ? "The agent's summary" : "Why the agent stopped";
  const cut = verdict.total > verdict.checks.length ? ` The first ${verdict.checks.length} are shown.` : "";
  return [
    verdict.message && block("Verdict", hinted(verdict.message, verdict.hint), "prose"),
    ...(inRace?.evidence() ?? [
      note(verdict.total ? `${verdict.passed} of ${verdict.total} checks passed.${cut}` : "There are no named checks."),
      verdict.total && el("div", { class: "card" }, verdict.checks.map(check)),
    ]),
    message && !(inRace && exit_status === "Submitted") && reply(ending, hinted(message, hint)),
    refused_hosts.length && block("Hosts that the sandbox refused", refused_hosts.join("\n")),
    verdict.log && block("The verifier's output", verdict.log, "output", !verdict.total),
  ];
}

function diffView({ id, diff }) {
  const files = raceTrials.get(id)?.files ?? parsePatch(diff ?? "");
  return [files.size ? drawPatches([{ files }]) : note("There is no change to show.")];
}

/** Return a tool call's JSON arguments with their real line breaks: the command first, then each other one by name. */
function readableArguments(text) {
  const parsed = parseJson(text);
  if (parsed?.constructor !== Object) return text;
  const commands = [];
  const others = [];
  for (const [name, value] of Object.entries(parsed)) {
    if (typeof value !== "string") others.push(`${name}: ${JSON.stringify(value)}`);
    else if (name === "command" || name === "cmd") commands.push(value);
    else others.push(`${name}:${value.includes("\n") ? "\n" : " "}${value}`);
  }
  return [commands.join("\n"), others.join("\n")].filter(Boolean).join("\n\n") || text;
}

function transcriptView({ events }) {
  let step = 0;
  let lastReply = "";
  const called = new Set();
  const call = ({ id, name, arguments: text }) => {
    called.add(id);
    return block(`Step ${step} · ${name}`, readableArguments(text), "reply");
  };
  const views = {
    started: (e) => {
      if (e.restarted) step = 0;
      const image = e.image ? `, on the image ${e.image}` : "";
      return note(`${e.restarted ? "Restarted" : "Started"} in the sandbox “${e.sandbox}”${image}.`);
    },
    prompted: (e) => block(e.role === "system" ? "System prompt" : "Prompt", e.text, "prose", step > 0),
    replied: (e) => {
      step += 1;
      lastReply = e.text;
      return [
        e.reasoning && block(`Step ${step} · reasoning`, e.reasoning, "prose", false),
        e.text && reply(`Step ${step}${e.cut_off ? " · cut off" : ""}`, e.text),
        ...e.calls.map(call),
      ];
    },
    running: (e) => !called.has(e.call_id) && !lastReply.includes(`\n${e.command.trim()}\n`) && block("Command", e.command),
    observed: (e) => {
      const end = e.timed_out ? " · timed out" : e.exit_code == null ? "" : ` · exit ${e.exit_code}`;
      return block(`Output${end}`, e.text, `output ${e.timed_out || e.exit_code ? "bad" : ""}`, !!e.text);
    },
    noted: (e) => note(`${e.topic.replace("_", " ")}: ${e.text}`),
    ended: (e) => note(`Ended: ${e.exit_status}. ${e.message}`),
  };
  return events.split("\n").filter(Boolean).flatMap((line) => {
    const event = parseJson(line);
    return event ? views[event.type]?.(event) : note(line);
  });
}

function filesView(trial, dir) {
  const names = ["task.md", "diff.patch", "verifier.json", "trajectory.json", "events.jsonl", "result.json"];
  const links = names.flatMap((name) => [" · ", el("a", { href: urlOf(dir, name) }, name)]);
  return [block("Instruction", trial.prompt, "prose"), el("p", { class: "note" }, `Trial ${trial.id}`, links)];
}

// Why a trial is unsolved. The cause "other" means that nothing more is known, so it has no line.
const FAILURES = {
  did_not_submit: "stopped before it submitted",
  no_change: "changed nothing",
  did_not_build: "the tests do not build",
  broke_passing_tests: "broke tests that passed",
  target_tests_failing: "the task's tests still fail",
};
const ERROR_OWNERS = { model_error: "the model's provider", verifier: "the verifier", infrastructure: "the infrastructure" };

function facts(trial) {
  const { cost_usd: cost, prompt_tokens: sent, completion_tokens: received } = trial;
  const number = (value) => value?.toLocaleString("en") ?? "unknown";
  const shown = {
    Result: raceTrials.get(trial.id)?.result ?? (trial.solved ? "solved" : trial.solved === false ? "unsolved" : "left out"),
    Score: trial.verification_score == null ? null : `${+trial.verification_score.toFixed(1)}%`,
    Exit: trial.exit_status,
    "Caused by": ERROR_OWNERS[trial.failure_owner],
    Failure: FAILURES[trial.failure_cause],
    Steps: number(trial.steps),
    Time: `${number(+trial.seconds.toFixed(1))}s`,
    "Tokens in / out": `${number(sent)} / ${number(received)}`,
    Cost: cost == null ? "unknown" : `${trial.cost_source === "estimated" ? "~" : ""}$${cost.toFixed(cost && cost < 1 ? 4 : 2)}`,
  };
  const fact = ([name, value]) => value && el("div", {}, el("dt", {}, name), el("dd", {}, value));
  return el("dl", { class: "facts" }, Object.entries(shown).map(fact));
}
