"""The small project and the scripted model behind the output that the guides show."""

import json
import re

from bakeoff.scripted import Tokens, steps
from support.mining import History

# Each function becomes one commit: (name, what it returns, its body, two inputs and their results).
FUNCTIONS = [
    ("initials", "the first letter of each word", "''.join(w[0] for w in text.split())",
     {"red green": "rg", "a big cat": "abc"}),
    ("squeeze", "the words joined by single spaces", "' '.join(text.split())",
     {"a   b": "a b", " c  d ": "c d"}),
    ("word_count", "the number of words", "len(text.split())", {"a b": 2, "x y z": 3}),
    ("longest", "the longest word", "max(text.split(), key=len)", {"a bb": "bb", "ccc d": "ccc"}),
    ("digits", "only the digits", "''.join(filter(str.isdigit, text))", {"a1": "1", "2b3": "23"}),
    ("mirror", "the characters in reverse", "text[::-1]", {"ab": "ba", "xyz": "zyx"}),
    ("first_line", "the first line", "text.splitlines()[0]", {"a\nb": "a", "c\nd": "c"}),
    ("last_word", "the last word", "text.split()[-1]", {"a b": "b", "c d e": "e"}),
    ("snake", "the words joined by underscores", "'_'.join(text.split())",
     {"a b": "a_b", "c d e": "c_d_e"}),
    ("letters", "only the letters", "''.join(filter(str.isalpha, text))", {"a1": "a", "b2c": "bc"}),
    ("line_count", "the number of lines", "len(text.splitlines())", {"a": 1, "a\nb": 2}),
    ("shout", "every letter in upper case", "text.upper()", {"ab": "AB", "c d": "C D"}),
]  # fmt: skip
RULE = "Check each function on two inputs before you finish."
START = {
    # Loading the plug-ins of Bakeoff's own environment would slow every run of these tests.
    "pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
    ".gitignore": "__pycache__\n",
    "textkit.py": '"""Helpers for text."""\n',
    "test_import.py": "import textkit\n\n\ndef test_import():\n    assert textkit.__doc__\n",
    "AGENTS.md": f"{RULE}\nKeep functions short.\n",
    "drafts/AGENTS.md": f"{RULE}\n",
}


def function_source(name, body):
    return f"\n\ndef {name}(text):\n    return {body}\n"


def tests_source(name, cases):
    checks = [f"    assert textkit.{name}({text!r}) == {out!r}\n" for text, out in cases.items()]
    return f"import textkit\n\n\ndef test_{name}():\n{''.join(checks)}"


def make_project(commits):
    """Return the root of a repository whose history makes this many tasks."""
    history, source = History(START, name="textkit"), START["textkit.py"]
    for name, returns, body, cases in FUNCTIONS[:commits]:
        source += function_source(name, body)
        message = f"Add {name}\n\nThe new function textkit.{name}(text) takes a string and returns "
        files = {"textkit.py": source, f"test_{name}.py": tests_source(name, cases)}
        history.commit(f"{message}{returns}.", files)
    return history.root


def write_function(name, body, cases):
    """Return the shell command with which an agent adds a function and, given cases, its test."""
    command = f"cat >> textkit.py <<'EOF'\n{function_source(name, body)}EOF\n"
    if cases:
        command += f"cat > test_{name}.py <<'EOF'\n{tests_source(name, cases)}EOF\n"
    return command


def judgement(prompt):
    """Return a judge's answer, which ranks first the patch that drops punctuation."""
    aliases = re.search(r"names each of these exactly once: (.*)", prompt)[1].split(", ")
    before_fix = prompt[: prompt.index("isalnum")]
    best, worst = sorted(aliases, key=before_fix.rfind, reverse=True)
    reasons = {best: "Drops punctuation, as the spec asks.", worst: "Keeps punctuation."}
    return json.dumps({"ranking": [best, worst], "reasons": reasons})


class Model:
    """Replies for every agent. `fails(request, number)` says which tasks it gets wrong."""

    def __init__(self, fails=lambda request, number: False, delay=0):
        self.fails, self.delay = fails, delay

    def __call__(self, request):
        if "You are a judge" in request.text:
            commands, summary = [], judgement(request.text)
        elif "Write tests for the change" in request.text:
            tests = tests_source("slugify", {"Tea, or coffee?": "tea-or-coffee"})
            commands, summary = [f"cat > test_spec.py <<'EOF'\n{tests}EOF"], "Test slugify"
        else:
            name, body, cases = self.solution(request)
            commands = [write_function(name, body, cases), "git status --short"]
            summary = f"Add {name}"
        tokens = Tokens(len(request.text) // 4 + 2000, 300)
        return steps(*commands, summary=summary, usage=tokens, delay=self.delay)(request)

    def solution(self, request):
        for number, (name, _, body, cases) in enumerate(FUNCTIONS):
            if f"textkit.{name}(text)" in request.text:
                return (name, "text", {}) if self.fails(request, number) else (name, body, cases)
        # The race's change. Only Claude Code's version drops punctuation.
        if request.wire == "messages":
            body = "'-'.join(''.join(c if c.isalnum() else ' ' for c in text.lower()).split())"
            return "slugify", body, {"Hello, World!": "hello-world"}
        return "slugify", "'-'.join(text.lower().split())", {"Hello World": "hello-world"}
