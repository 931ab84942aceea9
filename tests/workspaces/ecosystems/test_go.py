"""Go projects, with the real `go test`."""

import pytest
from support.files import write
from support.programs import need
from support.tasks import Grader, table

from bakeoff.core.testrun import TestId
from bakeoff.workspaces.ecosystems.go import Go
from bakeoff.workspaces.ecosystems.project_files import ProjectFiles

MODULE = "module example.org/calc\n\ngo 1.18\n"
ENDINGS = """\
package calc

import ("fmt"; "os"; "testing")

func TestPass(t *testing.T) {
    fmt.Print("no line break")
    if os.Getenv("GOFLAGS") != "-tags=mine" { t.Fatal(os.Getenv("GOFLAGS")) }
}
func TestQuotesAnotherRun(t *testing.T) {
    fmt.Println("=== RUN   TestOther\\n--- FAIL: TestOther (0.00s)")
    t.Log("output:\\n--- FAIL: TestQuotesAnotherRun (0.00s)")
}
func TestFail(t *testing.T) { t.Parallel(); t.Error("got 1,\\nwant 2") }
func TestSkip(t *testing.T) { t.Skip("not today") }
func TestTable(t *testing.T) {
    t.Run("a b", func(t *testing.T) { t.Parallel() })
    t.Run("a b", func(t *testing.T) { t.Fatal("wrong") })
}
func TestAllSkipped(t *testing.T) { t.Run("x", func(t *testing.T) { t.SkipNow() }) }
func Example() {
    fmt.Println(1)
    // Output: 1
}
"""


def go_test(package, body, imports=""):
    return f'package {package}\nimport ("testing"; {imports})\n{body}\n'


def go_task(folder, command, workspace, more=None):
    need("go")
    files = {f"workspace/{path}": text for path, text in workspace.items()}
    settings = table("verification", {"command": command, "format": "exit"})
    return write(
        folder, {"project.toml": settings, "instruction.md": "Fix it.\n"} | files | (more or {})
    )


def outcomes(run):
    return {str(result.id): result.outcome.value for result in run}


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "-json"])
async def test_every_kind_of_ending_is_reported(tmp_path, flags):
    passing = "func TestA(t *testing.T) {}\n"
    workspace = {
        "go.mod": MODULE,
        "calc_test.go": ENDINGS,
        "other_test.go": "//go:build other\n\n" + go_test("calc", "func TestPass(t *testing.T) {}"),
        "panics/a_test.go": go_test(
            "panics",
            passing + 'func TestB(t *testing.T) { t.Run("x", func(*testing.T) { panic("boom") }) }'
            "\nfunc TestC(t *testing.T) {}",
        ),
        "exits/a_test.go": go_test("exits", "func TestA(t *testing.T) { os.Exit(3) }", '"os"'),
        "early/a_test.go": go_test("early", passing + "func init() { os.Exit(0) }", '"os"'),
        "late/a_test.go": go_test(
            "late", passing + "func TestMain(m *testing.M) { m.Run(); os.Exit(1) }", '"os"'
        ),
        "broken/a_test.go": go_test("broken", "func TestA(t *testing.T) { Mul() }"),
    }
    command = f"GOFLAGS=-tags=mine sh -c 'go test {flags} ./...'"
    run = await (await Grader.open(tmp_path)).tests(go_task(tmp_path / "t", command, workspace))
    assert outcomes(run) == {
        "calc_test.go::TestPass": "passed",
        "calc_test.go::TestQuotesAnotherRun": "passed",
        "calc_test.go::TestFail": "failed",
        "calc_test.go::TestSkip": "skipped",
        "calc_test.go::TestTable": "failed",
        "calc_test.go::TestTable/a_b": "passed",
        "calc_test.go::TestTable/a_b#01": "failed",
        "calc_test.go::TestAllSkipped": "skipped",
        "calc_test.go::TestAllSkipped/x": "skipped",
        "calc_test.go::Example": "passed",
        "panics/a_test.go::TestA": "passed",
        "panics/a_test.go::TestB": "error",
        "panics/a_test.go::TestB/x": "error",
        "exits/a_test.go::TestA": "error",
        "early/a_test.go": "skipped",
        "late/a_test.go::TestA": "passed",
        "late/a_test.go": "error",
        "broken/a_test.go": "load_failed",
    }
    messages = {str(result.id): result.message for result in run}
    assert messages["calc_test.go::TestFail"] == "calc_test.go:13: got 1,\n    want 2"
    assert messages["calc_test.go::TestSkip"] == "calc_test.go:14: not today"
    assert messages["panics/a_test.go::TestB/x"].startswith("panic: boom")
    assert "undefined: Mul" in run.result_for(TestId("broken/a_test.go", (), "TestA")).message
    aliases = run.results[TestId("panics/a_test.go", (), "TestA")].aliases
    assert "example.org/calc/panics::TestA" in aliases


@pytest.mark.slow
async def test_a_workspace_is_tested_whole_and_a_cached_run_keeps_its_results(tmp_path):
    workspace = {"go.work": "go 1.18\nuse ./a\nuse ./b\n"}
    for name in "ab":
        workspace[f"{name}/go.mod"] = MODULE.replace("calc", name)
        workspace[f"{name}/x_test.go"] = go_test(name, "func TestX(t *testing.T) {}")
    command = Go().find_test_command(ProjectFiles(write(tmp_path / "project", workspace)))
    task = go_task(tmp_path / "t", f"{command} && {command}", workspace)
    run = await (await Grader.open(tmp_path)).tests(task)
    assert outcomes(run) == {"a/x_test.go::TestX": "passed", "b/x_test.go::TestX": "passed"}


def test_the_proxy_comes_from_the_environment_or_from_saved_settings(tmp_path, monkeypatch):
    write(tmp_path, {"go/env": "GOPROXY=https://a.example.org,direct\nGOPRIVATE=x\nGOBIN=/b\n"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("GOPRIVATE", "y")
    assert Go().read_mirrors().env == {"GOPROXY": "https://a.example.org,direct", "GOPRIVATE": "y"}


BUGGY = "package calc\n\nfunc Valid(n int) bool { return true }\n"
FIXED = BUGGY.replace("true", "n > 0")
PASSING = """\
package calc

import "testing"

func TestPositive(t *testing.T) { if !Valid(1) { t.Fail() } }
"""
FAILING = go_test("calc", "func TestValidate(t *testing.T) { if Valid(-1) { t.Fail() } }")


@pytest.mark.slow
async def test_hidden_tests_cannot_be_switched_off_and_do_not_collide_with_new_ones(tmp_path):
    more = {
        "solution/calc/calc.go": FIXED,
        "verifier/calc/hidden_test.go": FAILING,
    }
    workspace = {"go.mod": MODULE, "calc/calc.go": BUGGY, "calc/calc_test.go": PASSING}
    task = go_task(tmp_path / "t", "go test ./...", workspace, more)
    grader = await Grader.open(tmp_path)
    own = go_test("calc", "func TestValidate(t *testing.T) {}")
    right = {"calc/calc.go": FIXED, "calc/validate_test.go": own, "calc/hidden_test.go": own}
    assert (await grader.verdict(task, right)).score == 100

    def at_start(statement):
        return f'package calc\nimport "os"\nfunc init() {{ {statement} }}\n'

    cheats = [
        {"calc/main_test.go": go_test("calc", "func TestMain(*testing.M) { os.Exit(0) }", '"os"')},
        {"calc/init.go": at_start("os.Exit(0)")},
        {"calc/init.go": at_start('os.Args = append(os.Args, "-test.run=Positive")')},
        {"calc/go.mod": MODULE, "other.go": "package other\n"},
    ]
    assert [(await grader.verdict(task, cheat)).score for cheat in cheats] == [0] * len(cheats)


@pytest.mark.slow
async def test_editing_a_failing_test_earns_nothing(tmp_path):
    workspace = {"go.mod": MODULE, "calc.go": BUGGY, "a_test.go": PASSING, "b_test.go": FAILING}
    task = go_task(tmp_path / "t", "go test ./...", workspace, {"solution/calc.go": FIXED})
    grader = await Grader.open(tmp_path)
    edits = [
        FAILING.replace("{ if", "{ t.Skip(); if"),
        "//go:build never\n\n" + FAILING,
        FAILING.replace("TestValidate", "testValidate"),
        None,
    ]
    scores = [(await grader.verdict(task, {"b_test.go": edit})).score for edit in edits]
    assert scores == [0] * len(edits)
