"""`gh` here is a stand-in that answers from files."""

import json
import os
from pathlib import Path

import pytest
from support.files import write
from support.heard import Heard
from support.mining import History, project

from bakeoff.core.candidate import Candidate
from bakeoff.core.errors import UsageError
from bakeoff.mining import issue_lookup
from bakeoff.mining.history import Commit
from bakeoff.mining.issue_lookup import IssueLookup
from bakeoff.mining.issue_text import describe_issues, fix_lines
from bakeoff.mining.issues import Issue, read_issues
from bakeoff.mining.references import references
from bakeoff.storage import Store

URL = "https://example.org/us/project"
BODY = "Readers expect every word in a file of its own under src, named after that word."
ISSUE = {"number": 12, "title": "Wörds", "body": BODY, "url": f"{URL}/issues/12"}
PULL = {
    "number": 13,
    "title": "Add files",
    "body": "Each ends in a newline.",
    "url": f"{URL}/pull/13",
    "closingIssuesReferences": [{"number": 12, "url": f"{URL}/issues/12"}],
    "mergeCommit": {"oid": "abc"},
}
ANSWERING = (
    '[ -f "$HOME/$3" ] && exec cat "$HOME/$3"\n'
    'echo "GraphQL: Could not resolve to an issue or pull request with the number" >&2; exit 1'
)


@pytest.fixture
def gh(home, monkeypatch):
    """Install a stand-in with this script, and return the file that lists its calls."""

    def install(script=ANSWERING):
        program = f'#!/bin/sh\necho "$1 $3" >>"$HOME/calls"\n{script}\n'
        write(home, {"bin/gh": program, "12": json.dumps(ISSUE), "13": json.dumps(PULL)})
        (home / "bin/gh").chmod(0o755)
        (home / "calls").write_text("")
        monkeypatch.setenv("PATH", f"{home}/bin:{os.environ['PATH']}")
        return home / "calls"

    return install


def saved(*records, name="issues.json"):
    Path(name).write_text(json.dumps(records))
    return Path(name).absolute()


def commit(message, name="def", merge_line=""):
    return Commit(name, ("parent",), (message,), (), name, merge_line=merge_line)


def lookup_in(*files, observer=None):
    history = History()
    history.git("remote", "add", "origin", f"{URL}.git")
    return IssueLookup(history.root, files, observer or Heard(), use_gh=True)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Issue 1214: Update it (#12), GH-7 and gh-8, issue #9", [1214, 12, 7, 8, 9]),
        (f"See {URL}/issues/3#issuecomment-4 and [#5]({URL}/pull/6/files)", [3, 6]),
        ("`#1` &#2; https://example.org/page#3 C#4 #000 #12ab issue 1.5", []),
    ],
)
def test_references_are_found_as_people_write_them(text, numbers):
    assert [each.number for each in references(text)] == numbers


def test_a_commit_gets_its_own_issues_and_pull_request_only():
    foreign = {**ISSUE, "body": "Other.", "url": "https://example.org/them/other/issues/12"}
    lookup = lookup_in(saved(ISSUE), saved(PULL, foreign, name="more.json"))

    def numbers(*arguments, **more):
        return [issue.number for issue in lookup.linked(commit(*arguments, **more))]

    assert numbers("Add", merge_line="Merge pull request #13 from a/b") == [12, 13]
    assert numbers("Add (#13)") == numbers("Add", name="abc") == [12, 13]
    assert numbers(f"Fixes {URL}/issues/12") == [12]
    assert numbers("Like them/other#12 and https://example.org/them/other/issues/12") == []
    assert numbers("Repair it\n\nIt broke in #13.") == []
    assert lookup.linked(commit("#12"))[0].body == BODY


REST = {"number": 12, "title": "Wörds", "body": BODY, "html_url": f"{URL}/issues/12"}


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(ISSUE).encode(),
        json.dumps([ISSUE], indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-16"),
        json.dumps([ISSUE], ensure_ascii=False).encode("utf-8-sig"),
        f"[]{json.dumps([REST])}\n[]".encode(),
        json.dumps([[], [REST]]).encode(),
        json.dumps({"total_count": 1, "items": [REST]}).encode(),
    ],
)
def test_a_file_is_read_however_gh_printed_it_and_the_shell_saved_it(tmp_path, data):
    (tmp_path / "issues").write_bytes(data)
    assert read_issues(tmp_path / "issues") == [Issue(12, "Wörds", BODY, "us/project")]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ("12\tOPEN\tWords", "no issue or pull request"),
        ('[{"number": 12, "ti', "not valid JSON"),
        ('[{"title": "Words"}]', 'no "number"'),
        ('[{"number": 12}]', 'no "title" or "body"'),
        ('{"message": "Bad credentials"}', "Bad credentials"),
    ],
)
def test_another_file_is_refused_with_the_command_that_makes_one(tmp_path, text, said):
    (tmp_path / "issues").write_text(text)
    with pytest.raises(UsageError, match=said) as raised:
        read_issues(tmp_path / "issues")
    assert "gh issue list" in raised.value.hint


def test_the_template_and_the_fix_are_left_out():
    body = f"""<!-- Describe it.
```
-->
### What happens
It crashes:
```python
# no heading
total(<!-- kept -->)
```
- [x] I searched the issues
### Version
_No response_
### Notes
Fixed in #13. See [this]({URL}/commit/abc) {URL}/pull/13
```diff
-a
+b
```
diff --git a/sum.py b/sum.py
@@ -1 +1 @@
-c

Use `total = price * count` there.
It should be 6.
## Proposed fix
Multiply.
"""
    text = describe_issues([Issue(12, "Crash", body)], "Fix #12", {"total=price*count"})
    expected = "## Issue: Crash ### What happens It crashes: ```python # no heading "
    expected += "total(<!-- kept -->) ``` ### Notes See It should be 6."
    assert " ".join(text.split()) == expected
    assert describe_issues([Issue(12, "Crash", "Closes #4")], "Crash (#12)", set()) == ""


def test_gh_is_asked_about_each_number_once(gh):
    calls, lookup = gh(), lookup_in()
    for message in ("Add (#13)", "Add #99 (#13)", "See #99 and them/other#5", "Plain"):
        assert lookup.linked(commit(message)) is not None
    assert calls.read_text().splitlines() == ["issue 13", "pr 13", "issue 12", "issue 99"]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo 'please run: gh auth login' >&2; exit 4", "gh auth login"),
        ("exec sleep 5", "did not answer"),
        ("echo '<html>'", "not valid JSON"),
        (None, "not installed"),
    ],
)
def test_a_gh_that_does_not_work_gives_one_notice(gh, monkeypatch, tmp_path, script, said):
    lookup = lookup_in(observer=(heard := Heard()))
    gh(script) if script else monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(issue_lookup, "GH_TIMEOUT_SECONDS", 0.2 if "answer" in said else 15)
    assert [lookup.linked(commit(message)) for message in ("#12", "#13")] == [None, None]
    assert heard.text.count("--no-gh") == 1 and said in heard.text


@pytest.mark.slow
async def test_mining_uses_gh_once_it_works_and_unless_it_is_turned_off(gh):
    history, calls = History(), gh("exit 4")
    history.add("one", "Issue 12: add one")
    await history.mine()
    assert project(history.task())["metadata"]["instruction"] == "messages"
    gh()
    await history.mine(no_gh=True)
    assert calls.read_text() == ""
    for _ in range(2):
        await history.mine()
    assert BODY in (history.task() / "instruction.md").read_text()
    assert calls.read_text() == "issue 12\n"


@pytest.mark.slow
async def test_issues_given_later_improve_the_tasks_that_were_not_edited():
    history = History()
    for word in ("one", "edited"):
        history.add(word, f"Add {word} (#12)")
    await history.mine(no_gh=True)
    (history.task("add-edited") / "instruction.md").write_text("In my own words.")
    for _ in range(2):
        await history.mine(issues=[saved(ISSUE)])
    await history.mine(issues=[saved(PULL)])
    task = history.task("add-one")
    assert BODY in (task / "instruction.md").read_text()
    assert project(task)["project"]["version"] == 2
    assert project(task)["metadata"]["instruction"] == "issue"
    assert (history.task("add-edited") / "instruction.md").read_text() == "In my own words."


@pytest.mark.parametrize(
    ("records", "said"),
    [([], "lists no issue"), ([{**ISSUE, "url": "https://example.org/a/b/issues/1"}], "not used")],
)
def test_a_file_without_usable_issues_is_not_said_to_lack_bodies(records, said):
    lookup_in(saved(*records), observer=(heard := Heard()))
    assert said in heard.text and "`body`" not in heard.text


def test_an_expression_of_the_fix_is_left_out_but_a_plain_call_stays(tmp_path):
    store = Store(tmp_path / "store")
    code = b'def slug(s):\n    s = strip_accents(s)\n    return "-".join(s.lower().split())\n'
    source = Candidate(store.put_tree({}), {"a.py": store.put_entry(code)})
    body = 'Add `strip_accents(s)`.\nor inline: `"-".join(s.lower().split())`'
    text = describe_issues([Issue(1, "", body)], "", fix_lines(store, source, {}))
    assert text == "## Issue\n\nAdd `strip_accents(s)`."
