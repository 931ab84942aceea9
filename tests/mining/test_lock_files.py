"""Commits that need their own lock files. The package managers are real, and the index is local."""

import subprocess
import sys

import pytest
from support.files import contents, write
from support.mining import FAIR, History, project, reasons, scores
from support.programs import need
from support.registries import Registry

pytestmark = pytest.mark.slow

UNITTEST = "python3 -m unittest discover -s tests"
START = {".gitignore": ".venv\nnode_modules\n", "app.py": "", "requirements.txt": "greeter==1.0\n"}


@pytest.fixture
def registry(tmp_path_factory, monkeypatch):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    registry.add_wheel("greeter", "OLD = 1\n")
    registry.add_wheel("greeter", "NEW = 1\n", "2.0")
    registry.add_npm("greeter", "module.exports = 'hello'")
    registry.use(monkeypatch)
    yield registry
    registry.stop()


def run(history, *command):
    need(command[0])
    subprocess.run(command, cwd=history.root, check=True, capture_output=True)


def add(history, name, needs="greeter.OLD", files=None):
    """Commit a module and a test of it, which also needs something of the dependency."""
    test = f"import unittest\nclass T(unittest.TestCase):\n    def test_{name}(self):\n"
    test += f"        import greeter, {name}; {needs}\n"
    history.commit(f"Add {name}", {f"{name}.py": "", f"tests/test_{name}.py": test} | (files or {}))


def install_today(history):
    history.commit("Upgrade", {"requirements.txt": "greeter==2.0\n"})
    run(history, "uv", "venv", "--python", sys.executable)
    run(history, "uv", "pip", "install", "--python", ".venv", "-r", "requirements.txt")


async def test_one_install_serves_all_commits_of_a_lock_file_and_only_those_that_need_it(registry):
    history = History(START)
    add(history, "one")
    add(history, "two")
    add(history, "three", needs="pass")
    install_today(history)
    add(history, "four", needs="greeter.MISSING")
    venv = contents(history.root / ".venv")
    registry.requests.clear()

    result = await history.mine({"max_parallel": 4}, test_command=UNITTEST)

    assert reasons(result) == {
        "Add four": "fails_after",
        "Upgrade": "no_tests",
        **dict.fromkeys(("Add three", "Add two", "Add one")),
    }
    assert registry.requests.count("/simple/greeter/") == 1
    assert "setup" not in project(history.task("add-three"))["environment"]
    assert scores(await history.bench()) == FAIR
    assert contents(history.root / ".venv") == venv


async def test_a_commit_that_edits_its_uv_lock_starts_with_it(registry):
    manifest = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.8"\n'
    history = History({".gitignore": ".venv\n", "pyproject.toml": manifest})
    run(history, "uv", "add", "--python", sys.executable, "greeter==1.0")
    add(history, "one")
    run(history, "uv", "add", "greeter==2.0")
    history.commit("Upgrade", {})
    await history.mine(test_command=UNITTEST)
    assert [path.name for path in history.task().glob("solution/**/*.*")] == ["one.py"]
    assert scores(await history.bench()) == FAIR


async def test_an_npm_package_that_is_gone_today_is_installed(registry):
    history = History({".gitignore": "node_modules\n", "package.json": "{}"})
    run(history, "npm", "install", "--no-audit", "greeter")
    history.commit("Depend", {})
    test = "require('node:test')('one', () => { require('greeter'); require('./one.js') })"
    history.commit("Add one", {"one.js": "", "one.test.js": test})
    run(history, "npm", "uninstall", "--no-audit", "greeter")
    history.commit("Do without", {})
    await history.mine(test_command="node --test")
    assert scores(await history.bench()) == FAIR


async def test_a_failed_install_is_explained_and_tried_again_only_if_the_registry_was_down(
    registry,
):
    history = History(START | {"requirements.txt": "greeter==0.1\n"})
    add(history, "one")
    install_today(history)
    commit = (await history.mine(test_command=UNITTEST)).commits[1]
    assert commit.reason == "fails_after" and "its lock file: setup failed" in commit.detail

    registry.stop()
    write(history.root, {"bakeoff.toml": "[workspace.env]\nUV_HTTP_RETRIES = '0'\n"})
    assert (await history.mine(test_command=UNITTEST)).commits[1].reason == "error"
