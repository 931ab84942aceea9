"""Caches are warm and private, and a benchmark's hold nothing of the project."""

import pytest
from support.files import write
from support.programs import need
from support.workspaces import look, race_of, repository, task_of

CARGO_LOCK = 'name = "calc"\nversion = "0.9.0"\nsource = "registry+https://example.org"'
POM = "<parent><groupId>org.x</groupId><artifactId>up</artifactId></parent><artifactId>calc</artifactId>"  # noqa: E501


@pytest.mark.parametrize(
    ("files", "dependency", "solution"),
    [
        (
            {"go.mod": "module example.org/Calc\n", "go.sum": "example.org/Calc/v2 v2.0.0 h1:a"},
            "go/pkg/mod/cache/download/example.org/!calc/v2/@v/v2.0.0.zip",
            "go/pkg/mod/cache/download/example.org/!calc/@v/v1.1.0.zip",
        ),
        (
            {"Cargo.toml": '[package]\nname = "calc"', "Cargo.lock": CARGO_LOCK},
            ".cargo/registry/cache/index/calc-0.9.0.crate",
            ".cargo/registry/cache/index/calc-1.1.0.crate",
        ),
        ({"pom.xml": POM}, ".m2/repository/org/x/up/1/a.pom", ".m2/repository/org/x/calc/2/a.jar"),
        (
            {"settings.gradle": "rootProject.name = 'calc'"},
            ".gradle/caches/modules-2/files-2.1/org.x/other/a.jar",
            ".gradle/caches/modules-2/files-2.1/org.x/calc/a.jar",
        ),
        ({"build.gradle": ""}, ".gradle/wrapper/a", ".gradle/caches/build-cache-1/a"),
        (
            {"calc.gemspec": ""},
            ".gem/ruby/3.1.0/gems/calc-extras-1.0/a.rb",
            ".gem/ruby/3.1.0/gems/calc-1.1/a.rb",
        ),
        ({"CMakeLists.txt": "", "pom.xml": ""}, ".m2/wrapper/a", ".cache/ccache/a"),
    ],
)
async def test_only_a_race_sees_the_users_builds_and_releases_of_the_project(
    bubblewrap, home, tmp_path, monkeypatch, files, dependency, solution
):
    monkeypatch.delenv("CARGO_HOME")
    write(home, {dependency: "dependency ", solution: "solution"})
    command = f"cd; cat '{dependency}' '{solution}' 2>&-; echo poison >'{dependency}'"
    race = race_of(bubblewrap, repository(tmp_path / "repo", files))
    assert await look(bubblewrap, race, command) == "dependency solution"
    assert await look(bubblewrap, task_of(bubblewrap, files), command) == "dependency"
    assert (home / dependency).read_text() == "dependency "


@pytest.mark.parametrize(
    ("variables", "saved", "cache"),
    [
        ({"GOPATH": "{home}/code:{home}/more"}, "", "code/pkg/mod"),
        ({}, "GOPATH={home}/code\n", "code/pkg/mod"),
        ({"GOPATH": "{home}/code"}, "GOMODCACHE={home}/modules\n", "modules"),
    ],
)
async def test_gos_modules_are_found_where_go_keeps_them(
    bubblewrap, home, monkeypatch, variables, saved, cache
):
    for name in ("GOPATH", "GOMODCACHE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(home=home))
    write(home, {".config/go/env": saved.format(home=home), f"{cache}/cache/download/a": "found"})
    task = task_of(bubblewrap, {"go.mod": "module example.org/calc\n"})
    assert await look(bubblewrap, task, "cat ~/go/pkg/mod/cache/download/a") == "found"


@pytest.mark.slow
async def test_gos_cache_holds_the_dependencies_and_no_candidate_changes_it(bubblewrap):
    need("go")
    files = {
        "go.mod": "module example.org/calc\ngo 1.19\nrequire example.org/dep v1.0.0\n",
        "vendor/modules.txt": "# example.org/dep v1.0.0\n## explicit\nexample.org/dep\n",
        "vendor/example.org/dep/dep.go": "package dep\nfunc One() int { return 1 }",
        "calc.go": 'package calc\nimport "example.org/dep"\nvar Solution = dep.One',
    }
    await bubblewrap.prepare(task_of(bubblewrap, files))
    earlier = task_of(bubblewrap, files | {"calc.go": 'package calc\nimport _ "example.org/dep"'})
    command = "grep -rl Solution $GOCACHE | xargs -r grep -l example.org/calc; "
    command += "go build -v . && go clean -cache"
    for _ in range(2):
        assert await look(bubblewrap, earlier, command) == "example.org/calc"
