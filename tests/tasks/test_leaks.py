import pytest

from bakeoff.core.candidate import Candidate
from bakeoff.core.task import Task
from bakeoff.storage import Store
from bakeoff.tasks.leaks import leaks

GUARD = "    if n < 0:\n        raise ValueError('n must be at least 0')\n"
IMPORT = "from collections.abc import Iterator, Sequence\n"
STEPS = "".join(f"    n = step_{number}(n)\n" for number in range(9))


def function(name, added=""):
    return f"def {name}(\n    n,\n):\n{added}    return n\n"


@pytest.mark.parametrize(
    ("solved", "path", "other", "is_leak"),
    [
        (function("sliced", GUARD), "recipes.py", function("tail", GUARD), False),
        (IMPORT + function("sliced"), "recipes.py", IMPORT + function("tail"), False),
        (function("sliced", GUARD), "copy.py", function("sliced", GUARD), True),
        (function("sliced", GUARD), "NOTES.md", GUARD, True),
        (function("sliced", GUARD), "hint.py", GUARD.replace("\n ", "\n# "), True),
        (function("sliced", STEPS), "recipes.py", function("tail", STEPS), True),
        (function("sliced") + function("tail", GUARD), "old.py", function("tail", GUARD), True),
    ],
)
def test_lines_that_other_code_uses_are_no_leak_and_a_copy_is(
    tmp_path, solved, path, other, is_leak
):
    store = Store(tmp_path)
    files = {"more.py": function("sliced"), path: other}
    base = store.put_tree({name: store.put_entry(text.encode()) for name, text in files.items()})
    reference = Candidate(base, {"more.py": store.put_entry(solved.encode())})
    assert bool(list(leaks(store, Task("task", "1", "", base), reference))) == is_leak
