"""Go: modules, workspaces and `go test`."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from posixpath import dirname

from bakeoff.core.files import in_home
from bakeoff.core.testrun import TestId, TestOutcome, TestRun
from bakeoff.workspaces.ecosystems.base import Ecosystem, StaticCheck, WarmUp
from bakeoff.workspaces.ecosystems.go import checks
from bakeoff.workspaces.ecosystems.go.install import GoInstaller
from bakeoff.workspaces.ecosystems.go.reporter import GoTestReporter
from bakeoff.workspaces.ecosystems.go.syntax import GoSyntax
from bakeoff.workspaces.ecosystems.project_files import Layout, ProjectFiles
from bakeoff.workspaces.ecosystems.user_tools import Folder, Mirrors, read_settings, user_variables

_MODULE = re.compile(r'(?m)^module\s+"?([\w.~/-]+?)(?:/v\d+)?"?(?:\s|$)')
_MIRROR_VARIABLES = ("GOPROXY", "GOSUMDB", "GONOSUMDB", "GONOPROXY", "GOPRIVATE")


def _go_env(names: Collection[str]) -> dict[str, str]:
    """Return those of the settings that the environment has, or that `go env -w` has saved."""
    lines = read_settings(in_home(".config", "XDG_CONFIG_HOME") / "go/env").splitlines()
    pairs = (line.partition("=") for line in lines)
    saved = {name: value for name, _, value in pairs if name in names and value}
    return saved | user_variables(names)


class _ModuleCache(Folder):
    """Go's module cache, which also moves with the first folder in `GOPATH`."""

    @property
    def path(self) -> Path:
        settings = _go_env((self.variable, "GOPATH"))
        go_path = settings.get("GOPATH", "").partition(os.pathsep)[0] or in_home("go")
        cache = settings.get(self.variable) or Path(go_path, "pkg/mod")
        return Path(cache, self.subfolder).absolute()


class Go(Ecosystem):
    name = "go"
    syntax = GoSyntax()
    manifests = ("go.mod", "go.work")
    installer = GoInstaller()

    test_command = "go test ./..."
    test_globs = ("**/*_test.go", "**/testdata")
    test_names = ("*_test.go",)
    package_manifest = "go.mod"
    missing_name_patterns = (
        r"undefined: ([\w.]+)",
        r"(?:no field or method|unknown field) '?(\w+)",
    )
    reporters = (GoTestReporter(),)

    programs = ("go", "gofmt")
    toolchain_variables = ("GOTOOLCHAIN", "GOEXPERIMENT", "CGO_ENABLED")
    installation_variables = ("GOROOT",)
    offline_env = {"GOPROXY": "off"}
    downloads = (_ModuleCache("GOMODCACHE", "go/pkg/mod", "cache/download"),)
    warm_up = WarmUp(
        Path(__file__).with_name("warm_up.sh").read_text(),
        ".cache/go-build",
        ("**/go.mod", "**/go.sum", "go.work", ".tool-versions", "*mise.toml"),
    )

    def without_names(self, path: str, text: str, names: Collection[str]) -> str:
        """Remove the functions that use one of the names, and the imports that only they need."""
        if not path.endswith("_test.go"):
            return text
        for function in re.findall(r"(?ms)^func [^\n]*\}$|^func .*?^\}$", text):
            if not set(re.findall(r"\w+", function)).isdisjoint(names):
                text = text.replace(function, "\n" * function.count("\n"))
        imports = r'(?m)^(?:import |\t)((?:(\w+) )?"(?:[^"\n]*/)?(\w+)")$'
        for line, alias, package in re.findall(imports, text):
            if alias != "_" and f"{alias or package}." not in text:
                text = text.replace(line, "_ " + line.removeprefix(alias).strip(), 1)
        return text

    def test_folders(self, paths: Collection[str]) -> list[str]:
        return ["**/testdata"] if any(path.endswith("_test.go") for path in paths) else []

    def was_cut_off(self, test: TestId, run: TestRun) -> bool:
        """Return whether a test's package had a panic, which ends that package's run."""
        errors = (
            failure.id.file for failure in run.failures if failure.outcome is TestOutcome.ERROR
        )
        return self.is_test_file(test.file) and dirname(test.file) in map(dirname, errors)

    def find_test_command(self, project: ProjectFiles) -> str | None:
        if project.has(["go.work"]):  # `./...` does not reach into other modules
            return "go test $(go list -m -f '{{.Path}}/...')"
        return super().find_test_command(project)

    def find_static_checks(self, project: ProjectFiles) -> Iterable[StaticCheck]:
        return checks.static_checks(project)

    def covers_subfolders(self, project: ProjectFiles) -> bool:
        return project.has(["go.work"])

    def home_variables(self, home: Path) -> dict[str, str]:
        return {"GOCACHE": f"{home}/.cache/go-build"}  # the default differs on macOS

    def own_releases(self, layout: Layout) -> Iterable[str]:
        """Return the archives of the module, in every major version."""
        module = _MODULE.search(layout.text("go.mod"))
        if not module:
            return ()
        folder = re.sub("[A-Z]", lambda letter: "!" + letter[0].lower(), module[1])
        return [f"go/pkg/mod/cache/download/{folder}/{major}@v/*.zip" for major in ("", "v*/")]

    def locked_releases(self, layout: Layout) -> Iterable[str]:
        own = _MODULE.search(layout.text("go.mod"))
        pattern = rf"(?m)^{re.escape(own[1] if own else ' ')}(?:/v\d+)? ([^\s/]+) "
        return [f"{version}.zip" for version in re.findall(pattern, layout.text("go.sum"))]

    def installation_of(self, program: Path) -> Path | None:
        """Return the GOROOT that holds a program."""
        above = program.parent.parent
        roots = (above, above / "go") if program.name in self.programs else ()
        return next((root for root in roots if (root / "pkg/tool").is_dir()), None)

    def read_mirrors(self) -> Mirrors:
        return Mirrors(_go_env(_MIRROR_VARIABLES))
