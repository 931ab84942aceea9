"""`tasks import swe-bench`."""

import gzip
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.command import bakeoff
from support.containers import use_podman
from support.files import contents, files_holding, write
from support.programs import need_tool
from support.swe_bench import (
    BUGGY,
    FIXED,
    OLD_TEST,
    Clone,
    import_suite,
    json_lines,
    pytest_instance,
    replay_agents,
)

import bakeoff as api

TASK = Path("suite/own__calc-1")
UNITTEST = '''\
import unittest

from calc import add


class AddTests(unittest.TestCase):
    def test_zero(self):
        """Zero changes nothing."""
        self.assertEqual(add(1, 0), 1)
'''
MORE_UNITTEST = UNITTEST + "\n    def test_sum(self):\n        self.assertEqual(add(1, 2), 3)\n"


def table(name, task=TASK):
    return tomllib.loads((task / "project.toml").read_text())[name]


def solved(*flags):
    rows = bakeoff("bench", "suite", "--agent", "reference,idle", *flags, "--json").rows
    return {row["agent"] for row in rows if row["solved"]}


def runners():
    return need_tool("python-runners/bin/django-admin").parents[1]


@pytest.mark.slow
def test_a_pytest_instance_is_solved_by_a_right_patch_alone():
    clone, instance = pytest_instance()
    import_suite(json_lines(instance | {"hints_text": "Use a plus."}), "--python", runners())
    assert not files_holding("Use a plus.", "suite")
    patches = {
        "right": clone.patch({"calc.py": "def add(a, b):\n    return b + a\n"}),
        "breaks": clone.patch({"calc.py": "def add(a, b):\n    return 3\n"}),
        "edits-tests": clone.patch({"test_calc.py": "def test_zero(): pass\ndef test_sum(): pass"}),
    }
    assert solved(*replay_agents(patches)) == {"reference", "right"}


@pytest.mark.slow
def test_the_report_warns_of_a_listed_test_that_the_reference_does_not_pass():
    _, instance = pytest_instance()
    listed = [*json.loads(instance["FAIL_TO_PASS"]), "test_calc.py::test_misspelt"]
    import_suite(json_lines(instance | {"FAIL_TO_PASS": listed}), "--python", runners())
    assert solved() == {"reference"}
    assert f"Some tests of {TASK.name} were not counted" in bakeoff("report").stdout


@pytest.mark.slow
def test_djangos_ids_and_docstrings_name_tests():
    runner = """\
import sys, unittest
unittest.main(None, argv=["runtests", *sys.argv[4:]])
"""
    files = {"django/__init__.py": "", "tests/runtests.py": runner, "tests/sums/__init__.py": ""}
    clone = Clone(files | {"calc.py": BUGGY, "tests/sums/tests.py": UNITTEST})
    names = ["test_sum (sums.tests.AddTests)"], ["Zero changes nothing."]
    instance = clone.instance({"calc.py": FIXED}, {"tests/sums/tests.py": MORE_UNITTEST}, *names)
    import_suite(json_lines(instance), "--python", os.path.realpath(sys.executable))
    assert table("verification")["command"].endswith(" sums.tests")
    assert solved() == {"reference"}


@pytest.mark.slow
def test_sympys_own_runner_reports_bare_names():
    """The real runner is given a test file outside its package."""
    script = """\
import os, sys
from sympy.testing.runtests import PyTestReporter, SymPyTests
tests = SymPyTests(PyTestReporter(colors=False))
tests._testfiles = [os.path.abspath(sys.argv[1])]
sys.path.insert(0, "")
sys.exit(not tests.test())
"""
    clone = Clone({"calc.py": BUGGY, "test_calc.py": OLD_TEST, "bin/test": script})
    new = "\n\ndef test_sum():\n    assert add(1, 2) == 3\n\n\ndef test_unlisted():\n    assert 0\n"
    tests = {"test_calc.py": OLD_TEST + new}
    instance = clone.instance({"calc.py": FIXED}, tests, ["test_sum"], ["test_zero"])
    flags = "--python", runners(), "--test-command", "python bin/test {tests}"
    import_suite(json_lines(instance), *flags)
    assert solved() == {"reference"}


@pytest.mark.slow
def test_an_instances_image_is_used_where_there_is_an_engine(monkeypatch, tmp_path):
    image = use_podman(monkeypatch, tmp_path)
    clone = Clone({"calc.py": BUGGY, "test_calc.py": UNITTEST})
    names = ["test_sum (test_calc.AddTests)"], []
    instance = clone.instance({"calc.py": FIXED}, {"test_calc.py": MORE_UNITTEST}, *names)
    line = json_lines(instance | {"image": image, "test_cmds": ["python3 -m unittest"]})
    import_suite(line)
    assert table("environment")["image"] == image
    assert solved("--trust") == {"reference"}
    import_suite(line, "--no-images", out="local")
    assert "image" not in table("environment", Path("local", TASK.name))


@pytest.mark.slow
def test_each_way_to_save_a_suite_gives_the_same_task():
    _, instance = pytest_instance()
    line = json_lines(instance)
    import_suite(line)
    lists = {key: json.loads(instance[key]) for key in ("FAIL_TO_PASS", "PASS_TO_PASS")}
    spellings = [
        f"\ufeff\r\n{line.strip()}\r\n\r\n",
        line.encode("utf-16"),
        gzip.compress(line.encode()),
        json.dumps([instance | lists], indent=2),
        json_lines(instance | {key: str(names) for key, names in lists.items()}),
        json.dumps({instance["instance_id"]: instance}),
        json_lines(instance | {"patch": instance["patch"].replace("\n", "\r\n").strip()}),
    ]
    for number, content in enumerate(spellings):
        write(Path(), {"instances": content})
        api.import_swe_bench("instances", f"out{number}", repos={"Own/Calc": "clone"})
        assert contents(Path(f"out{number}", TASK.name)) == contents(TASK), number


@pytest.mark.slow
def test_a_bad_instance_is_skipped_by_name():
    _, good = pytest_instance()
    bad = {
        "no-clone": ({"repo": "own/other"}, "--repo own/other=PATH"),
        "no-commit": ({"base_commit": "a" * 40}, "lacks commit"),
        "bad-patch": ({"patch": good["patch"].replace("a - b", "a * b")}, "does not apply"),
        "no-tests": ({"FAIL_TO_PASS": "[]"}, "FAIL_TO_PASS is empty"),
        "no-commas": ({"FAIL_TO_PASS": "['a'\n 'b']"}, "should be a list of test ids"),
        "no-text": ({"problem_statement": " "}, "problem_statement"),
        "../outside": ({}, "instance_id"),
    }
    records = [good | change | {"instance_id": name} for name, (change, _) in bad.items()]
    ran = import_suite(json_lines(*records, good) + "not json\n", "--json")
    reasons = {each["task"]: each["reason"] for each in json.loads(ran.stdout)["skipped"]}
    assert reasons.pop("line 9") == "not a JSON object"
    assert reasons.keys() == bad.keys()
    assert all(said in reasons[name] and name in ran.stderr for name, (_, said) in bad.items())
    assert [path.parent for path in Path().glob("**/project.toml")] == [TASK]
    assert "no instance was imported" in import_suite(json_lines(*records), expect=2).stderr


@pytest.mark.slow
def test_importing_again_never_overwrites_an_edited_task():
    line = json_lines(pytest_instance()[1])
    import_suite(line)
    import_suite(line)
    write(TASK, {"instruction.md": "Mine"})
    assert "other contents" in import_suite(line, expect=2).stderr
    assert (TASK / "instruction.md").read_text() == "Mine"


@pytest.mark.slow
def test_the_checks_depend_on_nothing_hidden_and_run_what_a_candidate_edits():
    others = {f"test_{name}.py": f"def test_{name}(): pass\n" for name in "abcde"}
    clone = Clone({"calc.py": BUGGY, "test_calc.py": OLD_TEST} | others)
    one = clone.instance({"calc.py": FIXED}, {"test_a.py": "x = 1\n"}, ["test_a.py::test_a"], [])
    two = clone.instance({"other.py": FIXED}, {"test_z.py": "x = 1\n"}, ["test_z.py::test_z"], [])
    import_suite(json_lines(one, two | {"instance_id": "two"}), "--test-command", "echo {tests}")
    assert table("checks") == table("checks", Path("suite/two"))

    def files_run():
        command = ["bash", "-c", table("checks")["tests"]]
        return set(subprocess.check_output(command, cwd=clone.path, text=True).split())

    before = files_run()
    assert "test_calc.py" in before
    edited, deleted, *_ = sorted(others.keys() - before)
    write(clone.path, {edited: "# more\n", "test_new.py": "", "calc.py": FIXED})
    (clone.path / deleted).unlink()
    assert files_run() == before | {edited, "test_new.py"}


@pytest.mark.slow
def test_task_takes_globs_separated_by_commas_as_bench_does():
    _, instance = pytest_instance()
    instances = (instance | {"instance_id": name} for name in ("a-1", "b-1", "c-1"))
    import_suite(json_lines(*instances), "--task", "a-1,c-*")
    assert sorted(path.name for path in Path("suite").glob("*-1")) == ["a-1", "c-1"]
