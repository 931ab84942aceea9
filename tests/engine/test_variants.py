"""Variants in benchmarks and races, with command agents and the built-in agent."""

import re
import signal
import tempfile
from pathlib import Path

import pytest
from support.bench import GREET, events, make_task, make_tasks, trial_folder
from support.cluster import need_ray
from support.command import bakeoff, finish, start, wait_until
from support.containers import use_podman
from support.files import git, write
from support.harbor import make_harbor_task
from support.offline import offline
from support.races import FIX, make_repository
from support.tasks import table
from support.variants import SKILL, write_variant_files

from bakeoff.config import load_settings, select_agents, user_settings_path
from bakeoff.core.errors import UsageError
from bakeoff.core.observer import Observer
from bakeoff.engine.options import Options
from bakeoff.engine.project import Project
from bakeoff.engine.variants.contents import check_variant
from bakeoff.engine.variants.files import check_files
from bakeoff.scripted import Reply, ScriptedServer, steps
from bakeoff.tasks import load_task

BENCH = ("bench", "tasks", "--agent", "v", "--json")
GUIDE = 'files = { "AGENTS.md" = "v/guide.md" }\n'
NO_GUIDE = 'files = { "AGENTS.md" = false }\n'
PLAIN = "[agents.p]\nextends = 'codex'\n" + NO_GUIDE


def variant_of(command, keys):
    return table("agents.base", {"command": command}) + f"[agents.v]\nextends = 'base'\n{keys}"


def patched(row):
    return re.findall(r"(?m)^diff --git a/(\S+)", Path(row["dir"], "diff.patch").read_text())


def said(row):
    return events(row, "ended")[-1]["message"]


def select(keys, base="claude", files=None):
    write(write_variant_files(f"[agents.v]\nextends = '{base}'\n{keys}"), files or {})
    with Project(Options(agents=["v"], trust=True), Observer()) as project:
        return project.select_agents(None)[0]


@pytest.mark.slow
def test_in_a_race_the_files_stay_out_of_git_status_and_out_of_the_patch():
    command = (
        "git status --short; git stash -uq; git reset -q --hard; cat AGENTS.md new/a*;"
        ' ls CLAUDE.md rules 2>/dev/null; echo $MODE; tail -n 1 "$BAKEOFF_PROMPT_FILE";'
        f" echo; {FIX}; echo edit >>AGENTS.md; echo again >CLAUDE.md; rm new/a*;"
        " git add -Af 2>/dev/null; git commit -qm Work"
    )
    keys = """prompt = "PROMPT-TEXT"\nenv.MODE = "strict"\n[agents.v.files]
        "AGENTS.md" = "v/guide.md"\n"new/a [1].txt" = "v/guide.md"
        "CLAUDE.md" = false\nrules = false\n"""
    write_variant_files("")
    tracked = {"AGENTS.md": "old\n", "CLAUDE.md": "old\n", "rules/one": "old\n"}
    repository = make_repository(
        {"base": command}, more=f"[agents.v]\nextends = 'base'\n{keys}", files=tracked
    )

    (row,) = bakeoff("auto", "--spec", "change.md", "--agent", "v", "--apply", "--json").rows

    assert said(row).split() == ["GUIDE-TEXT", "GUIDE-TEXT", "strict", "PROMPT-TEXT"]
    assert patched(row) == ["greeting"]
    assert events(row, "frozen")[0]["left_out"] == ["AGENTS.md", "CLAUDE.md"]
    assert git(repository, "status", "--short") == "M greeting"


@pytest.mark.slow
def test_an_edited_file_is_not_mixed_with_earlier_trials_and_a_moved_one_is_the_same():
    make_task(check="test ! -e AGENTS.md")
    write_variant_files(variant_of("cat AGENTS.md", GUIDE))
    (first,) = bakeoff(*BENCH).rows
    assert (first["solved"], said(first)) == (True, "GUIDE-TEXT")

    moved = variant_of("cat AGENTS.md", GUIDE.replace("v/guide", "moved"))
    write(Path(), {"bakeoff.toml": moved, "moved.md": "GUIDE-TEXT\r\n".encode("utf-16")})
    assert bakeoff(*BENCH).rows == [first]

    write(Path(), {"moved.md": "Something else.\n"})
    assert "agent v: its files, or its kind" in bakeoff(*BENCH, expect=2).json["error"]["message"]


@pytest.mark.slow
def test_a_resumed_race_has_the_contents_that_it_began_with_even_after_a_prune():
    command = f"cat AGENTS.md; {FIX}"
    write_variant_files("")
    more = f"[agents.b]\nmodel = 'm'\n[agents.v]\nextends = 'b'\n{GUIDE}"
    make_repository(more=more, files={".gitignore": "v/\n"})
    with ScriptedServer(lambda _: Reply(delay=60)) as server:
        process = start("run", "--spec", "change.md", "--agent", "v", "--base-url", server.url)
        wait_until(lambda: server.requests)
        process.send_signal(signal.SIGINT)
        finish(process, expect=None)
        write(Path(), {"v/guide.md": "Edited.\n"})
        bakeoff("prune")
        server.script = steps(command)
        (run,) = Path(".bakeoff/runs").iterdir()
        (row,) = bakeoff("run", "--resume", run.name, "--json").rows
    assert events(row, "observed")[0]["text"] == "GUIDE-TEXT\n"
    assert patched(row) == ["greeting"]


@pytest.mark.slow
def test_the_built_in_agent_is_told_of_skills_and_every_report_counts_their_use():
    make_tasks(2)
    write_variant_files(f"[agents.v]\nmodel = 'm'\nskills = 'v/review'\n{GUIDE}")
    unread = "the built-in agent does not read AGENTS.md"

    def script(request):
        path = re.search(r"- review \((.*)\): SKILL-SUMMARY", request.text)[1]
        return steps(f"cat {path}" if "<t0>" in request.text else "true", GREET)(request)

    with ScriptedServer(script) as server:
        assert unread in bakeoff(*BENCH, "--base-url", server.url, "--dry-run").stderr
        bakeoff(*BENCH, "--base-url", server.url)
    assert "SKILL-BODY" in events(trial_folder("t0", "v"), "observed")[0]["text"]
    sentence = "v used the skill review in 1 of 2 trials."
    assert sentence in bakeoff("report").stdout
    assert sentence in bakeoff("report", "--format", "markdown").stdout
    assert sentence in Path(".bakeoff/bench/report.html").read_text()
    use = {"agent": "v-none", "tool": "skill review", "used": 1, "trials": 2}
    report = bakeoff("report", "--format", "json").json
    assert report["tool_use"] == [use]
    assert f"In v-none, {unread}" in " ".join(report["warnings"])


def use_stand_in(monkeypatch, tmp_path, server):
    """Make a variant of a `claude` that says it is done, and never starts an MCP server."""
    result = '{"type": "result", "subtype": "success", "result": "Done."}'
    body = '{"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": []}'
    request = (
        "POST /v1/messages HTTP/1.0\\r\\nx-api-key: %s\\r\\ncontent-type: application/json\\r\\n"
        f"content-length: {len(body)}\\r\\n\\r\\n{body}"
    )
    program = f"""#!/bin/bash
        [ "$1" = --version ] && exit
        exec 3<>/dev/tcp/127.0.0.1/${{ANTHROPIC_BASE_URL##*:}}
        printf '{request}' "$ANTHROPIC_API_KEY" >&3; cat <&3 >/dev/null; echo '{result}'"""
    write(tmp_path, {"claude": program}).joinpath("claude").chmod(0o755)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-stand-in")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
    return "[agents.v]\nextends = 'claude:claude-sonnet-4-5'\nbinary = './claude'\n"


@pytest.mark.slow
def test_an_mcp_server_that_does_not_start_is_an_error_and_not_a_score(monkeypatch, tmp_path):
    make_tasks(2)
    with ScriptedServer(lambda _: Reply("Done.")) as server:
        agent = use_stand_in(monkeypatch, tmp_path, server)
        write_variant_files(agent + "mcp_servers.search.command = 'bash server.sh'")
        error = bakeoff(*BENCH, "--trust", expect=2).json["error"]["message"]
        assert "the MCP server search does not start: bash: server.sh: No such file" in error
        assert not server.requests

        Path("v/server.sh").rename("tasks/t0/workspace/server.sh")
        unused, missing = bakeoff(*BENCH, expect=None).rows
    assert said(unused) == "the agent never got the tools of the MCP server search"
    assert "does not start" in said(missing)
    assert {(row["solved"], row["failure_owner"]) for row in (unused, missing)} == {
        (None, "infrastructure")
    }


@pytest.mark.slow
def test_a_container_has_the_files_while_the_agent_works_and_not_when_scored(monkeypatch, tmp_path):
    use_podman(monkeypatch, tmp_path)
    check = "[ ! -e AGENTS.md ] && [ $(cat answer.txt) = 0 ] && [ -e done ]"
    test = f"#!/bin/bash\ncd /app; {check} && echo 1 >/logs/verifier/reward.txt\n"
    make_harbor_task(more={"tests/test.sh": test})
    keys = 'env.MODE = "strict"\nfiles = { "AGENTS.md" = "v/guide.md", "answer.txt" = false }'
    write_variant_files(variant_of("ls; echo $MODE; touch done", keys))
    (row,) = bakeoff(*BENCH, "--trust").rows
    assert (said(row), row["solved"], patched(row)) == ("AGENTS.md\nstrict", True, ["done"])


@pytest.mark.slow
@offline
def test_a_ray_node_gets_the_contents():
    need_ray()
    make_task()
    write_variant_files(variant_of(f"cat AGENTS.md; {GREET}", GUIDE))
    with tempfile.TemporaryDirectory(dir="/tmp") as logs:
        (row,) = bakeoff(*BENCH, "--executor", "ray", env={"RAY_TMPDIR": logs}).rows
    assert (said(row), row["solved"], patched(row)) == ("GUIDE-TEXT", True, ["greeting.txt"])


@pytest.mark.parametrize(
    ("base", "keys", "error"),
    [
        ("b", "personal = true\n[agents.b]\ncommand = 'x'", "has personal, which .* kind command"),
        ("b", "mcp_servers.s.command = 's'\n[agents.b]\nmodel = 'm'", "has mcp_servers, which"),
        ("reference", "prompt = 'x'", "has prompt, which"),
        ("claude", "files.a = 'missing'", "missing, which does not exist"),
        ("claude", "skills = 'v'", "has no SKILL.md"),
        ("claude", "personal = true", "no instructions, skills or settings of Claude Code"),
        ("claude", "env.ANTHROPIC_API_KEY = 'x'", "no model's key may enter"),
        ("claude", "env.ANTHROPIC_BASE_URL = 'x'", "which Bakeoff must set itself"),
    ],
)
def test_what_an_agent_cannot_use_is_refused_by_name(base, keys, error):
    with pytest.raises(UsageError, match=error):
        select(keys, base)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("# Review\n", "does not start with a header"),
        (SKILL.replace("description", "about"), "has no description"),
        (SKILL.replace("for reviews", "when: always"), "not valid YAML"),
        (SKILL.replace("name: review", "name: other"), 'its folder is "review"'),
        (SKILL.replace("name:", "disable-model-invocation: true\nname:"), "only a person"),
    ],
)
def test_a_skill_that_a_cli_would_skip_is_refused(text, error):
    with pytest.raises(UsageError, match=error):
        select("skills = 'v/review'", files={"v/review/SKILL.md": text})


def test_a_skill_is_the_same_however_it_was_saved_or_named():
    saved = {"v/review/SKILL.md": SKILL.replace("\n", "\r\n").encode("utf-8-sig")}
    clean = select("skills = ['v/review']")
    assert select("skills = 'v/review/SKILL.md'", files=saved | {"v/review/.DS_Store": ""}) == clean
    assert select("skills = 'v/review/'", files={"v/review/more": ""}) != clean


def test_no_login_and_no_file_with_a_key_is_copied(home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-planted-0123456789")
    write(home, {".codex/auth.json": "{}", ".claude/CLAUDE.md": f"Use {key}."})
    with pytest.raises(UsageError, match="would copy the login"):
        select("files.a = '~/.codex'")
    with pytest.raises(UsageError, match="holds the key in OPENAI_API_KEY"):
        select("personal = true")


def test_a_file_from_outside_the_repository_is_not_read_without_trust(home):
    write(home, {"notes": "private"})
    write_variant_files("[agents.v]\nextends = 'claude'\nfiles.a = '~/notes'")
    with Project(Options(agents=["v"]), Observer()) as project, pytest.raises(UsageError) as caught:
        project.select_agents(None)
    assert f"read {home}/notes" in caught.value.message


@pytest.mark.slow
def test_doctor_finds_a_mistake_in_a_variant():
    write_variant_files(variant_of("true", "skills = 'v'"))
    assert "has no SKILL.md" in bakeoff("doctor", "--agent", "v", "--json", expect=None).stdout


def warnings_for(base, keys, in_task):
    write(make_task() / "workspace", in_task)
    write_variant_files(f"[agents.b]\nmodel = 'm'\n[agents.v]\nextends = '{base}'\n{keys}")
    warnings = []
    with Project(Options(agents=["v"]), Observer()) as project:
        task = load_task(Path("tasks/greet"), project.store).task
        agents, tables = project.select_agents(None), project.settings.agents
        check_files(project.store, [task], agents, tables, warnings.append)
    return " ".join(warnings)


@pytest.mark.parametrize(
    ("base", "keys", "in_task", "warning"),
    [
        ("codex", GUIDE, {}, ""),
        ("codex", GUIDE, {"AGENTS.override.md": ""}, "it reads AGENTS.override.md"),
        ("codex", GUIDE.replace("AGENTS", "agents"), {}, "does not read agents.md"),
        ("codex", GUIDE, {"AGENTS.md": "GUIDE-TEXT\n"}, "no different from the task's own"),
        ("codex", "files.'AGENTS.md' = false", {}, "no different from the task's own"),
        ("gemini", GUIDE, {}, "Gemini CLI does not read AGENTS.md"),
        ("claude", GUIDE, {}, ""),
        ("claude", GUIDE, {"CLAUDE.md": "Be brief."}, "it reads CLAUDE.md"),
        ("claude", GUIDE, {"CLAUDE.md": "@AGENTS.md"}, ""),
        ("claude", "files.'CLAUDE.md' = false", {"CLAUDE.md": "", "AGENTS.md": ""}, "now reads"),
        ("opencode", "files.'CLAUDE.md' = false", {"CLAUDE.md": ""}, ""),
        ("opencode", "files.'CLAUDE.md' = false", {"CLAUDE.md": "", "AGENTS.md": ""}, "not read"),
        ("codex", NO_GUIDE + "[agents.w]\nextends = 'v'", {}, ""),
        ("p", GUIDE + PLAIN, {"AGENTS.md": "GUIDE-TEXT\n"}, ""),
        ("p", "files.'AGENT.md' = false\n" + PLAIN, {}, ""),
        ("codex", "files.'agent.md' = false", {"AGENTS.md": ""}, "the similar AGENTS.md stays"),
        ("b", GUIDE, {}, "the built-in agent does not read AGENTS.md"),
        ("b", GUIDE + "prompt = 'Read AGENTS.md.'", {}, ""),
    ],
)
def test_an_instruction_file_that_would_have_no_effect_is_warned_of(base, keys, in_task, warning):
    found = warnings_for(base, keys, in_task)
    assert warning in found if warning else not found


@pytest.mark.parametrize(
    ("size", "keys", "limit"),
    [
        (32768, "", None),
        (32769, "", "32,768"),
        (32769, 'extra_args = ["-c", "project_doc_max_bytes=32769"]', None),
        (200, 'extra_args = "--config=project_doc_max_bytes=100"', "100"),
        (40001, "personal = true", "40,000"),
    ],
)
def test_doctor_warns_of_a_file_that_codex_would_cut(size, keys, limit, home):
    write(home, {".codex/config.toml": "project_doc_max_bytes = 40000"})
    long = write(home, {"long.md": "x" * size}) / "long.md"
    found = doctor_warnings(f"extends = 'codex'\nfiles.'AGENTS.md' = '{long}'\n{keys}")
    warning = (
        f"Codex reads only the first {limit} of the {size:,} bytes of AGENTS.md; to raise its "
        f'limit, set extra_args = ["-c", "project_doc_max_bytes={size}"]'
    )
    assert found == ([warning] if limit else [])


def doctor_warnings(keys):
    write(user_settings_path().parent, {"config.toml": f"[agents.v]\n{keys}"})
    settings, warnings = load_settings(Path.cwd()), []
    check_variant(settings, select_agents(settings, agents=["v"])[0], warnings.append)
    return warnings


def test_doctor_warns_of_a_file_that_would_not_be_read_in_this_repository():
    write(Path(), {"AGENTS.md": "Guide."})
    keys = f"extends = 'claude'\nfiles.'AGENTS.md' = '{Path.cwd()}/AGENTS.md'"
    assert doctor_warnings(keys) == []
    write(Path(), {"CLAUDE.md": "Be brief."})
    assert "does not read AGENTS.md" in doctor_warnings(keys)[0]


def contents_of(keys):
    write_variant_files(f"[agents.v]\nextends = 'claude'\n{keys}")
    with Project(Options(agents=["v"], trust=True), Observer()) as project:
        tree = project.store.tree(project.select_agents(None)[0].variant.contents)
        return {path: project.store.get(entry.sha256).decode() for path, entry in tree.items()}


def test_a_file_can_be_taken_out_of_a_folder_that_is_put_in():
    contents = contents_of("files = { d = 'v', 'd/review' = false, 'd/server.sh' = false }")
    assert list(contents) == ["workspace/d/guide.md"]


def test_personal_copies_imported_instructions_and_names_the_other_imports(home):
    refused = [".claude/.credentials.json", ".claude/secrets.md", ".claude/a.txt", "outside.md"]
    text = "@~/.claude/style.md\r\nAsk @someone, see @docs/team.md `@code.md`\n```\n@code.md\n```\n"
    text += "".join(f"@~/{path}\n" for path in [*refused, ".claude/link.md"])
    files = {"CLAUDE.md": text, "style.md": "", "docs/team.md": "@../deep.md", "code.md": ""}
    write(home / ".claude", files | {"deep.md": "@CLAUDE.md"})
    write(home, dict.fromkeys(refused, "{}"))
    (home / ".claude/link.md").symlink_to("a.txt")
    contents = contents_of("personal = true")
    names = {path.removeprefix("home/.claude/") for path in contents}
    assert names == {"CLAUDE.md", "style.md", "docs/team.md", "deep.md"}
    assert contents["home/.claude/CLAUDE.md"] == text.replace("~/.claude/style", "./style")
    Path("bakeoff.toml").unlink()
    (warning,) = doctor_warnings("extends = 'claude'\npersonal = true")
    assert all(str(home / path) in warning for path in [*refused, ".claude/link.md"])


def test_a_path_through_a_link_is_refused():
    (make_task() / "workspace/docs").symlink_to(".")
    with pytest.raises(UsageError, match="docs is a link"):
        warnings_for("codex", "files.'docs/a' = 'v/guide.md'", {})
