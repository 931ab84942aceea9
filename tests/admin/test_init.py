import codecs
import os
import re
import shutil
from pathlib import Path

import pytest
from support.command import bakeoff
from support.files import git, write
from support.heard import Heard

from bakeoff.admin.init import init
from bakeoff.config import load_settings, select_agents
from bakeoff.core.errors import UsageError
from bakeoff.engine.options import Options
from bakeoff.engine.trust import TrustCheck

VORATIQ = {
    "agents.yaml": """\
# Modèles
agents:
  - id: gpt-5-4-high
    provider: codex
    model: 5.40
    binary: /opt/codex
    extraArgs:
      - --config
      - model_reasoning_effort=high
  - id: no
    provider: claude
    model: opus
    enabled: false
    binary: ""
""",
    "orchestration.yaml": """\
profiles:
  default:
    run:
      agents:
        - id: gpt-5-4-high
    verify:
      agents: []
""",
    "verification.yaml": """\
run:
  programmatic:
    tests: 'npm test -- --grep "é"'
    lint: ""
    format:
  rubric:
    - template: mine
""",
    "environment.yaml": "node:\n  dependencyRoots:\n    - node_modules\npython: false\n",
    "sandbox.yaml": """\
providers:
  claude:
    allowedDomains: [example.org]
    allowLocalBinding: true
    filesystem:
      denyRead: [secrets/]
      denyWrite: [dist/]
  codex:
    network:
      deniedDomains: [ads.example.org]
  gemini: {}
""",
    "verify/templates/mine/rubric.md": "Prefer rhymes.",
}


@pytest.fixture(autouse=True)
def programs(tmp_path_factory, monkeypatch):
    """A PATH with git alone, so that nothing on this machine is discovered."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(folder))
    git(".", "init", "-q")
    return folder


async def initialised(files):
    write(Path.cwd(), files)
    result = await init(True, Options(trust=True), Heard())
    return load_settings(Path.cwd()), result.extra


def test_init_finds_agents_tests_and_dependencies_and_keeps_a_file_that_is_there(programs):
    os.chmod(write(programs, {"codex": "#!/bin/sh\nexit 1\n"}) / "codex", 0o755)
    ignored = ["env/pyvenv.cfg", "src/it/_version.py", ".env", "a/b/node_modules/x", "dist/x"]
    write(Path.cwd(), dict.fromkeys([*ignored, "src/it/__init__.py", "a/b/x"], ""))
    rules = "env\n_version.py\n.env\nnode_modules\ndist\n"
    write(Path.cwd(), {".gitignore": rules, "pyproject.toml": "[tool.pytest]"})
    found = bakeoff("init", "--json", cwd="src").json
    assert (found["agents"], found["checks"]) == (["codex"], {"tests": "python -m pytest -q"})
    assert found["share"] == ["**/node_modules", "env", "src/it/_version.py"]
    write(Path.cwd(), {"bakeoff.toml": "# mine"})
    assert "Kept" in bakeoff("init").stdout
    assert Path("bakeoff.toml").read_text() == "# mine"


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"package.json": '{"scripts": {"test": "vitest"}}'}, ["npm test"]),
        ({"package.json": r'{"scripts": {"test": "echo \"Error: no test\" && exit 1"}}'}, []),
        ({"pnpm-workspace.yaml": "", "p/a/package.json": '{"test": "jest"}'}, ["pnpm -r test"]),
        ({"tests/test_a.py": "import unittest"}, ["python3 -m unittest discover -s tests"]),
        (
            {"tests/__init__.py": "", "tests/test_a.py": "import unittest\nfrom . import data"},
            ["python3 -m unittest discover -s tests -t ."],
        ),
        ({"Cargo.toml": "[package]", "test_a.py": "x"}, ["cargo test", "python -m pytest -q"]),
        ({"Makefile": "test: all\n"}, ["make test"]),
    ],
)
async def test_a_projects_own_test_command_is_found(files, commands):
    assert [*(await initialised(files))[0].checks.values()] == commands


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}---\n",
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("[example.org]", "example.org").replace("false", "No"),
    ],
)
async def test_voratiqs_settings_convert_however_they_were_saved(saved):
    settings, found = await initialised({f".voratiq/{k}": saved(it) for k, it in VORATIQ.items()})
    (agent,) = select_agents(settings)
    assert (agent.name, agent.kind, agent.model) == ("gpt-5-4-high", "codex", "5.40")
    assert (agent.binary, agent.extra_args[0]) == ("/opt/codex", "--config")
    assert not settings.agents["no"].enabled
    assert settings.checks == {"tests": 'npm test -- --grep "é"'}
    assert settings.rubrics.run == (f"{Path.cwd()}/.voratiq/verify/templates/mine/rubric.md",)
    assert settings.workspace.share == ("node_modules",)
    policy = settings.policy
    assert (policy.allow_hosts, policy.deny_hosts) == (("example.org",), ("ads.example.org",))
    assert policy.deny_read == (f"{Path.cwd()}/secrets",)
    for dropped in ("allowLocalBinding", "filesystem.denyWrite", "per provider"):
        assert dropped in str(found["dropped"]) and dropped in Path("bakeoff.toml").read_text()


async def test_converted_hosts_count_only_once_they_are_trusted():
    write(Path.cwd(), {".voratiq/sandbox.yaml": VORATIQ["sandbox.yaml"]})
    await init(False, Options(), heard := Heard())
    assert "init --trust" in heard.said[-1]
    with pytest.raises(UsageError):
        TrustCheck(load_settings(Path.cwd()), Options(), Heard()).require()
    await init(False, Options(trust=True), heard)
    TrustCheck(load_settings(Path.cwd()), Options(), Heard()).require()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("agents:\n\t- id: a", "line 2: not valid YAML.*not tabs"),
        ("agents:\n  - id:a", "should be lines of"),
        ("agents:\n  - model: m", "needs a provider and its own id"),
        ("agents:\n  - {id: a, provider: cursor}", "should be .*claude"),
        ("agents: []\nagents: []", "twice"),
        pytest.param(
            "".join(f"k{n % 2000}:\n" for n in range(2001)), "line 2001.*twice", id="long"
        ),
        ("? [a]\n: b", "unhashable"),
    ],
)
async def test_broken_yaml_is_named_and_nothing_is_written(text, said):
    with pytest.raises(UsageError, match=r"agents\.yaml") as error:
        await initialised({".voratiq/agents.yaml": text})
    assert re.search(said, f"{error.value} {error.value.hint}")
    assert not Path("bakeoff.toml").exists()


@pytest.mark.parametrize(
    ("environment", "share", "dropped"),
    [
        ("node:\n  dependencyRoots: false\npython:\n  path: false\n", [], 0),
        ("node: false\npython:\n  path: {here}/.venv/\n", [".venv"], 0),
        ("node:\n  dependencyRoots: web/lib\npython:\n  path: /opt/venv\n", ["web/lib"], 1),
    ],
)
async def test_only_paths_inside_the_repository_are_shared(environment, share, dropped):
    here = Path.cwd()
    git(write(here, {".voratiq/environment.yaml": environment.format(here=here)}), "init", "-q")
    found = (await init(False, Options(), Heard())).extra
    assert (found["share"], len(found["dropped"])) == (share, dropped)


async def test_a_ready_agent_becomes_test_writer_and_judge_and_the_cost_is_named(
    programs, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    write(Path.cwd(), {"Cargo.toml": ""})
    for name in ("claude", "codex"):
        os.chmod(write(programs, {name: "#!/bin/sh\nexit 1\n"}) / name, 0o755)
    await init(False, Options(), heard := Heard())
    profile = load_settings(Path.cwd()).profiles["default"]
    assert (profile.run, profile.tests, profile.verify) == (("claude", "codex"), *[("codex",)] * 2)
    assert any("costs extra" in line for line in heard.said)
