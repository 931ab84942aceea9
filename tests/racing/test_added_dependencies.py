"""Races in which a patch adds a dependency. The package managers are real."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import bakeoff
from support.files import contents, write
from support.races import by_agent, make_repository
from support.registries import Registry

pytestmark = pytest.mark.slow

PNPM = Path(__file__).parents[2] / ".tools/pnpm/node_modules/.bin"
PYPROJECT = """\
[project]
name = "app"
version = "1"
requires-python = ">=3.8"
dependencies = []
"""
PYTHON_FILES = {
    "app.py": "WORD = 'helo'\n",
    "tests/test_app.py": "import app, unittest\n"
    "class T(unittest.TestCase):\n    def test_old(self): assert app.WORD\n",
    ".gitignore": ".venv\n",
}
UNITTEST = {"tests": "python3 -m unittest discover -s tests"}
USE = "echo 'from greeter import WORD' > app.py"
NEW_TEST = (
    "printf 'import app, unittest\\nclass T(unittest.TestCase):\\n"
    '    def test_new(self): assert app.WORD == "hello"\\n\' > tests/test_new.py'
)
WRONG = "echo \"WORD = 'hullo'\" > app.py"


def needs(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def run(*command):
    subprocess.run(command, check=True, capture_output=True)


@pytest.fixture
def registry(tmp_path_factory, monkeypatch):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    registry.add_wheel("greeter", "WORD = 'hello'\n")
    registry.add_npm("greeter", "module.exports = 'hello'")
    registry.add_npm("older", "module.exports = 'old'")
    registry.use(monkeypatch)
    yield registry
    registry.stop()


def race(*flags, expect=0):
    return bakeoff("auto", "--spec", "change.md", "--json", "--trust", *flags, expect=expect)


def uv_project(agents):
    needs("uv")
    write(Path.cwd(), {"pyproject.toml": PYPROJECT})
    run("uv", "sync", "--python", sys.executable)
    make_repository(agents, UNITTEST, '[workspace]\nshare = [".venv"]\n', files=PYTHON_FILES)


def pip_project(agents, checks=UNITTEST):
    make_repository(agents, checks, files=PYTHON_FILES | {"requirements.txt": ""})


def test_a_right_patch_that_uses_uv_add_wins(registry):
    uv_project({"wrong": WRONG, "right": f"uv add greeter && {USE} && {NEW_TEST}"})
    before = contents(Path(".venv"))
    result = race("--allow-host", registry.host).json
    assert (result["winner"], result["evidence"]) == ("right", "tests")
    assert contents(Path(".venv")) == before


def test_the_user_is_told_how_to_let_an_offline_agent_install(registry):
    uv_project({"offline": f"uv add greeter; {WRONG}", "refused": f"pip download greeter; {WRONG}"})
    lines = bakeoff("run", "--spec", "change.md", "--trust").stderr.replace("\n  ", " ")
    for agent in ("offline", "refused"):
        hint = " ".join(
            lines.partition(f"{agent}: it could not reach the python registry")[2].split()
        )
        assert f"--allow-host {registry.host}" in hint.partition("[sandbox]")[0], lines
    assert not registry.requests


def test_a_rivals_tests_run_with_the_install_and_checks_stay_offline(registry):
    offline = f"! python3 -c 'import urllib.request as r; r.urlopen(\"{registry.url}/check\")' 2>e"
    agents = {
        "adds": f"echo greeter > requirements.txt; {USE}",
        "tests": f"echo \"WORD = 'hello'\" > app.py; {NEW_TEST}",
    }
    pip_project(agents, {"tests": f"{UNITTEST['tests']} && {offline}"})
    result = race().json
    assert by_agent(result, "problem") == {"adds": None, "tests": None}
    assert by_agent(result, "cross_tests")["adds"] == by_agent(result, "cross_tests")["tests"]
    assert not result["disputes"] and "/check" not in registry.requests


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_a_requirements_file_in_a_subfolder_is_installed_into_the_copy_of_a_venv(registry, tool):
    if tool == "uv":  # which makes a venv without pip
        needs("uv")
        run("uv", "venv", "--python", sys.executable)
    else:
        run(sys.executable, "-m", "venv", ".venv")
    agents = {"right": f"printf '\\357\\273\\277greeter\\r\\n' > sub/requirements.txt; {USE}"}
    make_repository(agents, UNITTEST, '[workspace]\nshare = [".venv"]\n', files=PYTHON_FILES)
    assert race().json["winner"] == "right"
    assert not list(Path(".venv").rglob("greeter*"))


def test_a_poetry_project_gets_the_locked_version(registry):
    registry.add_wheel("greeter", "raise SystemExit('too new')", "1.5")
    lock = '[[package]]\\nname = "greeter"\\nversion = "1.0"\\n'
    agent = f"echo 'greeter = \"^1.0\"' >> pyproject.toml; printf '{lock}' > poetry.lock; {USE}"
    files = {"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.8"\n', "poetry.lock": ""}
    make_repository({"right": agent}, UNITTEST, files=PYTHON_FILES | files)
    assert race().json["winner"] == "right"


def test_a_package_that_does_not_exist_is_the_candidates_failure(registry):
    pip_project({"invents": f"echo invented > requirements.txt; {WRONG}", "plain": WRONG})
    result = race().json
    assert by_agent(result, "problem") == {"invents": "fails tests", "plain": None}
    (failure,) = by_agent(result, "failures")["invents"]
    assert "pip install failed for requirements.txt" in failure["message"]


def test_a_registry_that_is_down_is_not_the_candidates_failure(registry):
    add = "echo greeter > requirements.txt"
    pip_project({"needs": f"{add}; {USE}", "spare": f"{add}; {WRONG}"})
    registry.stop()
    done = race()
    assert by_agent(done.json, "problem") == {
        "needs": "could not be checked by tests",
        "spare": None,
    }
    assert by_agent(done.json, "failures")["needs"] == []
    assert "a check could not be run on needs" in done.json["cautions"]
    assert "the registry is down" in " ".join(done.stderr.split())


def test_an_edit_that_adds_nothing_and_a_fixture_need_no_registry(registry):
    fixture = "mkdir -p tests/data/x; echo invented > tests/data/x/requirements.txt"
    uv_project({"right": f"echo 'description = \"x\"' >> pyproject.toml; {fixture}; {WRONG}"})
    assert race().json["winner"] == "right"
    assert not registry.requests


def test_a_registry_that_only_the_candidate_names_is_refused(registry, tmp_path_factory):
    other = Registry(tmp_path_factory.mktemp("other"))
    try:
        other.add_wheel("greeter", "WORD = 'hello'\n")
        requirements = f"--index-url {other.url}/simple\\ngreeter\\n"
        pip_project({"own": f"printf -- '{requirements}' > requirements.txt; {USE}"})
        done = race(expect=1)
    finally:
        other.stop()
    assert not other.requests
    assert f"--allow-host {other.host}" in " ".join(done.stderr.split())


@pytest.mark.parametrize("manager", ["npm", "pnpm"])
def test_a_package_of_a_node_workspace_adds_a_dependency(registry, manager, monkeypatch):
    monkeypatch.setenv("PATH", f"{PNPM}:{os.environ['PATH']}")
    needs(manager)
    package = {"name": "lib", "version": "1.0.0", "dependencies": {"older": "1"}}
    files = {
        "package.json": '{"private": true, "workspaces": ["lib"]}',
        "lib/package.json": json.dumps(package),
        "lib/index.js": "require('older')",
        ".gitignore": "node_modules\n",
    } | ({"pnpm-workspace.yaml": "packages: [lib]\n"} if manager == "pnpm" else {})
    write(Path.cwd(), files)
    run(manager, "install", *["--no-audit", "--no-update-notifier"] * (manager == "npm"))
    package["dependencies"]["greeter"] = "1"
    agent = (
        f"echo '{json.dumps(package)}' > lib/package.json; "
        "echo \"require('older'); require('greeter')\" > lib/index.js"
    )
    share = '[workspace]\nshare = ["**/node_modules"]\n'
    make_repository({"right": agent}, {"tests": "node lib"}, share, files=files)
    assert race().json["winner"] == "right"
    assert not list(Path.cwd().glob("**/node_modules/**/greeter*"))


def test_a_crate_is_fetched(registry, home, monkeypatch):
    needs("cargo")
    registry.add_crate("greeter", 'pub const WORD: &str = "hello";')
    mirror = f'replace-with = "m"\n[source.m]\nregistry = "sparse+{registry.url}/index/"\n'
    write(home, {".cargo/config.toml": f"[source.crates-io]\n{mirror}"})
    (home / ".cargo/bin").symlink_to(Path(shutil.which("cargo")).parent)
    monkeypatch.setenv("PATH", f"{home}/.cargo/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CARGO_HOME", f"{home}/.cargo")
    manifest = '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\n'
    agent = "echo 'greeter = \"1\"' >> Cargo.toml; echo 'pub use greeter::WORD;' > src/lib.rs"
    files = {"Cargo.toml": manifest, "src/lib.rs": ""}
    make_repository({"right": agent}, {"build": "cargo check"}, files=files)
    assert race().json["winner"] == "right"


def test_a_go_module_is_downloaded(registry, tmp_path_factory, monkeypatch):
    needs("go")
    registry.add_go_module("example.org/greeter", 'package greeter\nconst Word = "hello"\n')
    monkeypatch.setenv("GOPROXY", f"{registry.url}/go")
    monkeypatch.setenv("GOSUMDB", "off")
    files = {"go.mod": "module app\n\ngo 1.19\n", "app.go": "package app\n"}
    done = write(tmp_path_factory.mktemp("done"), files)
    cache = f"GOMODCACHE={done}/cache"
    run("env", cache, "sh", "-c", f"cd {done} && go get -modcacherw example.org/greeter@v1.0.0")
    write(done, {"app.go": 'package app\nimport "example.org/greeter"\nconst W = greeter.Word\n'})
    names = ("go.mod", "go.sum", "app.go")
    agent = "; ".join(f"echo '{(done / name).read_text()}' > {name}" for name in names)
    make_repository({"right": agent}, {"build": "go build ./..."}, files=files)
    assert race().json["winner"] == "right"


def test_a_gem_is_installed(registry):
    needs("bundle")
    spec = 'Gem::Specification.new("greeter", "1.0") { _1.files = ["lib/greeter.rb"]; '
    spec += '_1.summary = _1.author = "x" }'
    gems = write(registry.folder / "gems", {"g.gemspec": spec, "lib/greeter.rb": ""})
    run("gem", "build", "-C", gems, "g.gemspec")
    checksum = hashlib.sha256((gems / "greeter-1.0.gem").read_bytes()).hexdigest()
    registry.put("info/greeter", info := f"---\n1.0 |checksum:{checksum}\n")
    registry.put("versions", f"---\ngreeter 1.0 {hashlib.md5(info.encode()).hexdigest()}\n")
    agent = "echo 'gem \"greeter\"' >> Gemfile; echo 'require \"greeter\"' > app.rb"
    files = {"Gemfile": f'source "{registry.url}"\n', "app.rb": ""}
    write(Path.home(), {".gemrc": f":sources:\n- {registry.url}/\n"})
    make_repository({"right": agent}, {"tests": "bundle exec ruby app.rb"}, files=files)
    assert race().json["winner"] == "right"
