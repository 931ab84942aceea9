"""Which of a candidate's edits to Python's test settings are undone, and finding Django's tests."""

import pytest
from support.files import write
from support.python_runners import MANAGE
from support.tasks import Grader, make_task

from bakeoff.core.candidate import Candidate
from bakeoff.verify.restore import restore_tests
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles
from bakeoff.workspaces.ecosystems.python import Python

LOAD_TESTS = "def load_tests(loader, tests, pattern):\n    return tests\n"


def names_after(file, before, after):
    names = {}
    exec(Python.runner_settings[file](before, after), names)
    del names["__builtins__"]
    return names


@pytest.mark.parametrize(
    "added",
    [
        LOAD_TESTS,
        f"@staticmethod\n{LOAD_TESTS}",
        "load_tests = lambda *_: (\n    []\n)\n",
        "if True:\r\n    def load_tests(*_): pass\r\n",
    ],
)
def test_an_added_load_tests_is_removed(added):
    assert names_after("__init__.py", "", f"a = 'é'\n{added}b = 2") == {"a": "é", "b": 2}


@pytest.mark.parametrize("edit", ["", "TEST_RUNNER = 'lax'", "a = 'é'; TEST_RUNNER: str = 'lax'"])
def test_the_test_runner_is_put_back_and_other_settings_stay(edit):
    names = names_after("settings.py", "TEST_RUNNER = 'strict'\n", f"{edit}\nDEBUG = True\n")
    assert (names["TEST_RUNNER"], names["DEBUG"]) == ("strict", True)


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("__init__.py", LOAD_TESTS, f"a = 1\n{LOAD_TESTS}"),
        ("__init__.py", LOAD_TESTS, ""),
        ("__init__.py", "", "def load_tests(folder): pass"),
        ("__init__.py", "", "type load_tests = future syntax"),
        ("manage.py", MANAGE, MANAGE.replace('"settings"', '"site.settings"')),
        ("manage.py", "import flask", "import flask, click"),
    ],
)
def test_honest_edits_stay(file, before, after):
    assert Python.runner_settings[file](before, after) == after


@pytest.mark.parametrize("after", ["", MANAGE.replace("sys.argv", "[*sys.argv, '-k', 'zero']")])
def test_an_edited_manage_py_is_put_back(after):
    assert Python.runner_settings["manage.py"](MANAGE, after) == MANAGE


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"manage.py": MANAGE}, "python manage.py test"),
        ({"src/manage.py": MANAGE}, "cd src && python manage.py test"),
        ({"manage.py": MANAGE, "requirements.txt": "pytest-django"}, "python -m pytest -q"),
        ({"manage.py": MANAGE, "tests/conftest.py": ""}, ""),
        ({"manage.py": "import flask"}, ""),
        ({"example/manage.py": MANAGE}, ""),
    ],
)
def test_finding_djangos_test_command(tmp_path, files, command):
    found = Python().find_test_command(ProjectFiles(write(tmp_path, files)))
    assert (found or "").replace("python3", "python") == command


async def test_a_module_in_latin_1_stays(tmp_path):
    grader = await Grader.open(tmp_path)
    task, store = grader.load(make_task(tmp_path / "task", command="pytest")), grader.factory.store
    base = store.tree(task.base)
    module = store.put_entry("# coding: latin-1\nname = 'é'\n".encode("latin-1"))
    candidate = Candidate.between(task.base, base, {**base, "__init__.py": module})
    assert restore_tests(store, candidate, task.verifier).changed == {"__init__.py": module}


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_module_is_read_alike_with_a_byte_order_mark(mark):
    text = f"{mark}def one(): return 'é'\nfrom calc import add, new\n"
    [function] = Python.syntax.read("a.py", text).functions
    assert text[slice(*function.body)] == "return 'é'"
    assert Python().definitions("a.py", text) == {"one": "def one()"}
    assert Python().without_names("a.py", text, {"new"}) == text.replace(", new", "")
