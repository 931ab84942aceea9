// Reads patches in git's format and draws them, one at a time or two side by side.

const LONG_FILE_LINES = 400;
const OPEN_LINES = 3000; // Files after this many lines start folded.
const MAX_FILE_LINES = 4000;
const GENERATED_NAME = /(^|\/)((package-lock|npm-shrinkwrap|packages\.lock)\.json|pnpm-lock\.yaml|go\.sum|Package\.resolved)$|\.(lock|lockfile|min\.[cm]?js|min\.css|[cm]?js\.map|css\.map|pb\.go)$|_pb2\.pyi?$/;

/** Replace control and bidirectional characters one for one, so that they can hide no code. */
const visible = (text) => text.replace(/[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, "\ufffd");

/** Return the path in a line such as `diff --git a/x b/x`, which git may have quoted as in C. */
function pathInHeader(line) {
  const both = line.slice("diff --git ".length);
  const last = both.slice((both.length + 1) / 2);
  if (!last.startsWith('"')) return last.slice(2);
  const named = { a: 7, b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 };
  const bytes = [...last.slice(3, -1).matchAll(/\\([0-7]{3})|\\(.)|[^\\]+/g)].flatMap(([text, octal, letter]) =>
    octal ? parseInt(octal, 8) : letter ? named[letter] ?? letter.charCodeAt(0) : [...new TextEncoder().encode(text)]);
  return new TextDecoder().decode(Uint8Array.from(bytes));
}

/**
 * Return a patch's files, by path. `extras` has an entry from report/page_patch.py for each section.
 * A row's `place` is its position in the starting file, by which two patches are lined up.
 */
function parsePatch(patch, extras = []) {
  const files = new Map();
  patch.split(/(?<=\n)(?=diff --git )/).filter(Boolean).forEach((section, index) => {
    const file = parseSection(section.replace(/\n$/, "").split("\n"), extras[index] ?? {});
    // A file that becomes a link, or the reverse, has two sections.
    const first = files.get(file.path);
    if (first) Object.assign(file, { tags: ["type changed"], removed: first.removed, header: [...first.header, ...file.header], rows: [...first.rows, ...file.rows] });
    files.set(file.path, file);
  });
  markRenames([...files.values()]);
  return files;
}

function parseSection(lines, { colours = {}, ...known }) {
  const hasHeader = lines[0].startsWith("diff --git ");
  const file = { path: hasHeader ? pathInHeader(lines[0]) : "diff.patch", tags: [], header: [], rows: [], added: 0, removed: 0 };
  let [inBody, before, after] = [!hasHeader, 1, 1];
  for (const [index, line] of lines.entries()) {
    const hunk = line.match(/^@@ -(\d+)(,0)?\S* \+(\d+)/);
    if (hunk) {
      [inBody, before, after] = [true, +hunk[1] + (hunk[2] ? 1 : 0), +hunk[3]];
      file.rows.push({ kind: "hunk", text: line, place: before - 0.75 });
    } else if (inBody) {
      const kind = { "+": "add", "-": "del", " ": "same" }[line[0]] ?? "hunk";
      const row = { kind, text: line.replace(/\r$/, ""), crlf: kind !== "hunk" && line.endsWith("\r"), colours: colours[index], place: before - 0.5 };
      if (kind === "del" || kind === "same") row.place = row.before = before++;
      if (kind === "add" || kind === "same") row.after = after++;
      file.added += kind === "add";
      file.removed += kind === "del";
      file.rows.push(row);
    } else if (/^(GIT binary patch|Binary files )/.test(line)) {
      file.tags.push(line[0] === "G" ? "binary" : "binary or too large");
      break;
    } else readHeader(file, line);
  }
  tagLineEndings(file);
  const start = file.rows.slice(0, 6).map((row) => row.text).join("\n");
  file.generated = GENERATED_NAME.test(file.path) || /@generated|generated .*DO NOT EDIT/i.test(start) || file.rows.some((row) => row.text.length > 2000);
  return { ...file, ...known, generated: file.generated || known.generated };
}

const modeTag = (mode) => (mode === "100755" ? "now executable" : "no longer executable");

function readHeader(file, line) {
  const [, state, mode] = line.match(/^(new file|deleted file|new) mode (\d+)/) ?? [];
  if (state === "new") file.tags.push(modeTag(mode));
  else if (state) file.tags.push(state.split(" ")[0]);
  if (mode === "120000") file.tags.push("link");
  if (state === "new file" && mode === "100755") file.tags.push("executable");
  if (state) file.mode = mode;
  if (state || line.startsWith("index ")) file.header.push(line);
  if (line.startsWith("index ")) file.blobs = line.split(" ")[1].split("..");
}

/** Tag a file whose added lines end otherwise than the lines that it had. */
function tagLineEndings(file) {
  const endings = (rows) => [...new Set(rows.map(({ crlf }) => (crlf ? "CRLF" : "LF")))].sort().join(" and ");
  const ended = file.rows.filter((row, i) => !file.rows[i + 1]?.text.startsWith("\\"));
  const [before, after] = [endings(ended.filter((row) => row.before)), endings(ended.filter((row) => row.after))];
  if (after && after !== (before || "LF")) file.tags.push(before ? `${before} to ${after}` : after);
}

/** Mark each deleted file whose exact contents are in a new file. Bakeoff's patches record no renames. */
function markRenames(files) {
  const hasContents = (file) => file.blobs && (file.added || file.removed || file.tags.includes("binary"));
  const tagged = (tag) => files.filter((file) => file.tags[0] === tag && hasContents(file));
  const deleted = new Map(tagged("deleted").map((file) => [file.blobs[0], file]));
  for (const file of tagged("new")) {
    const old = deleted.get(file.blobs[1]);
    if (!old || old.tags.includes("link") !== file.tags.includes("link")) continue;
    deleted.delete(file.blobs[1]);
    const modeChange = file.mode === old.mode ? [] : [modeTag(file.mode)];
    const unchanged = { renamed: true, rows: [], added: 0, removed: 0, cut: false };
    Object.assign(file, unchanged, { tags: [`renamed from ${old.path}`, ...modeChange] });
    Object.assign(old, unchanged, { tags: [`renamed to ${file.path}`], movedTo: file.path });
  }
}

const isLong = (file) => Math.max(file.rows.length, file.added + file.removed) > LONG_FILE_LINES;
const startsFolded = (file) => file.generated || file.renamed || isLong(file) || file.tags[0] === "deleted";

/** Return a file's counts of lines, and its tags. */
function fileFacts(file) {
  const tags = [...file.tags, file.generated ? "generated" : isLong(file) && "long"].filter(Boolean);
  return el("span", { class: "file-facts" },
    file.added && el("span", { class: "plus" }, `+${file.added.toLocaleString("en")}`), " ",
    file.removed && el("span", { class: "minus" }, `-${file.removed.toLocaleString("en")}`),
    tags.flatMap((tag) => [" ", el("span", { class: "tag" }, visible(tag))]));
}

/** Return a row's text. `colours` alternates the length of a piece, after the first column, with its class. */
function codeOf({ text, colours = [] }) {
  const shown = visible(text);
  const pieces = [shown.slice(0, 1)];
  let at = 1;
  for (let i = 0; i < colours.length; i += 2) {
    const piece = shown.slice(at, (at += colours[i]));
    pieces.push(colours[i + 1] ? el("span", { class: `syntax-${colours[i + 1]}` }, piece) : piece);
  }
  return [...pieces, shown.slice(at)];
}

const sameRow = (a, b) => a.text === b.text && a.crlf === b.crlf;
const isChange = (row) => !!row && (row.kind === "add" || row.kind === "del" || row.text.startsWith("\\"));

/** Return the indexes [i, j] of a longest common subsequence of two lists of rows. */
function commonRows(left, right) {
  const lengths = Array.from({ length: left.length + 1 }, () => new Uint16Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      lengths[i][j] = sameRow(left[i], right[j]) ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  const common = [];
  for (let i = 0, j = 0; i < left.length && j < right.length; ) {
    if (sameRow(left[i], right[j])) common.push([i++, j++]);
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  return common;
}

/** Return the rows in pairs to draw at one height: by their starting line, and then by their text. */
function lineUp(leftRows, rightRows = []) {
  const sides = [leftRows, rightRows].map((rows) => Map.groupBy(rows, ({ place }) => place));
  const pairs = [];
  for (const place of [...new Set(sides.flatMap((side) => [...side.keys()]))].sort((a, b) => a - b)) {
    const [left, right] = sides.map((side) => side.get(place) ?? []);
    let [i, j] = [0, 0];
    for (const [nextI, nextJ] of [...commonRows(left, right), [left.length, right.length]]) {
      while (i < nextI || j < nextJ) pairs.push([i < nextI ? left[i++] : null, j < nextJ ? right[j++] : null]);
      if (i < left.length) pairs.push([left[i++], right[j++]]);
    }
  }
  return pairs;
}

function fileBody(sides) {
  const shown = sides.map(({ file }) => file?.rows.slice(0, MAX_FILE_LINES) ?? []);
  const pairs = lineUp(...shown);
  const height = pairs.length;
  const bothChange = sides.length > 1 && sides.every(({ file }) => file);
  const differs = pairs.map(([a, b]) => bothChange && (isChange(a) || isChange(b)) && !(a && b && sameRow(a, b)));
  const column = ({ name, file }, side) => {
    const line = (pair, i) => {
      const row = pair[side];
      if (!row) return null;
      const classes = ["line", row.kind, row.crlf && "crlf", differs[i] && "differs"].filter(Boolean).join(" ");
      const startsDifference = differs[i] && !differs[i - 1] && pair.find(Boolean) === row;
      return el("div", {
        class: classes, style: `grid-row: ${i + 2}`, title: differs[i] ? "The two patches differ here" : null,
        "data-before": row.before, "data-after": row.after, "data-difference": startsDifference ? i : null,
      }, el("code", {}, codeOf(row)));
    };
    const cut = file && (file.cut || file.rows.length > MAX_FILE_LINES);
    const remark = !file ? "Does not change this file." : cut ? "The rest of this file is in diff.patch." : file.renamed ? "It was moved, and its contents are unchanged." : !file.rows.length && "There are no lines to show.";
    return el("div", { class: "side", style: `grid-row: span ${height + 2}` },
      name && el("div", { class: "side-name" }, el("b", {}, visible(name)), " ", file && fileFacts(file)),
      pairs.map(line),
      remark && el("p", { class: "note", style: `grid-row: ${shown[side].length ? height + 2 : `2 / span ${height + 1}`}` }, remark));
  };
  return el("div", { class: `sides${sides.length > 1 ? " two" : ""}` }, sides.map(column));
}

/** Return whether two patches make the same change to a file. */
function sameChange(a, b) {
  const isKnown = (file) => !!file && (!!file.blobs || (!file.rows.length && file.tags.join() === modeTag(file.mode)));
  return isKnown(a) && isKnown(b) && `${a.header} ${a.tags}` === `${b.header} ${b.tags}`;
}

const changersOf = (path, patches) => patches.filter(({ files }) => files.has(path)).length;

/** Return the paths that any of the patches changes, with the most shared first. A rename counts as its new path. */
function changedPaths(patches) {
  const paths = [...new Set(patches.flatMap(({ files }) => [...files.keys()].filter((path) => !files.get(path).movedTo)))];
  return paths.sort((a, b) => changersOf(b, patches) - changersOf(a, patches) || compareText(a, b));
}

/** Draw one or two patches, each as {name, files}, with a fold for each file. Lines are drawn when first shown. */
function drawPatches(patches) {
  let room = OPEN_LINES;
  const fold = (path) => {
    const sides = patches.map(({ name, files }) => ({ name, file: files.get(path) }));
    const changed = sides.filter(({ file }) => file);
    const same = sameChange(sides[0].file, sides[1]?.file);
    const facts = ({ name, file }) => el("span", {}, name && el("span", { class: "dim" }, `${visible(name)} `), fileFacts(file));
    const details = el("details", { class: "card diff-file", "data-path": path, "data-same": same ? "" : null },
      el("summary", {}, el("span", { class: "path" }, visible(path)),
        same ? facts({ ...sides[0], name: "the same in both" }) : changed.map(facts)));
    const draw = () => details.open && details.children.length === 1 && details.append(fileBody(sides));
    details.ontoggle = draw;
    details.open = room > 0 && !changed.some(({ file }) => startsFolded(file)) && changed.some(({ file }) => file.rows.length);
    if (details.open) room -= Math.max(...changed.map(({ file }) => file.rows.length));
    draw();
    return details;
  };
  const folds = changedPaths(patches).map(fold);
  const setAll = (label, open) => el("button", { class: "button", onclick: () => folds.forEach((each) => (each.open = open)) }, label);
  return el("div", { class: "diff" },
    folds.length > 1 && el("div", { class: "diff-tools" }, el("span", { class: "dim" }, `${folds.length.toLocaleString("en")} files`), setAll("Fold all", false), setAll("Unfold all", true)),
    folds);
}
