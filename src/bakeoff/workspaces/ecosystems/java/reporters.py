"""Reads the JUnit XML that Maven and Gradle write for each test class."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from bakeoff.core.junit import read_junit
from bakeoff.core.testrun import TestId, TestOutcome, TestResult
from bakeoff.workspaces.ecosystems.reporter import MESSAGE_LENGTH, Reporter, RunnerOutput

_MODULES = ("", "*/", "*/*/", "*/*/*/")
"""Reports that lie deeper belong to sample projects, such as those in `src/test/resources`."""
_SOURCE_ENDINGS = ("java", "kt", "groovy", "scala")
_COMPILE_ERROR = re.compile(
    r"^(\[ERROR\] |e: (file://)?)?\S+\.(java|kt|groovy|scala):( ?[\[(]?\d+)(?!.*warning:)",
    re.MULTILINE,
)


class _JvmReporter(Reporter):
    """Reads the reports in each module's build folder, and the compiler's errors."""

    build_folder: str
    compile_failure: re.Pattern[str]
    """What the tool prints if it cannot compile a module."""

    def read(self, output: RunnerOutput) -> Iterator[TestResult]:
        sources = _Sources(output.tree)
        for path, data in output.reports.items():
            module = f"/{path}".partition(f"/{self.build_folder}/")[0].removeprefix("/")
            with suppress(ValueError):  # a JVM that dies can leave half a report
                for result in read_junit(data, str(output.workspace)):
                    yield sources.locate(result, module)
        text = output.text.replace(f"{output.workspace}/", "")
        if failed := self.compile_failure.search(text):
            start = (_COMPILE_ERROR.search(text) or failed).start()
            # Modules that depend on the broken one are not built either, so this hides any test.
            yield TestResult(TestId(), TestOutcome.LOAD_FAILED, text[start:][:MESSAGE_LENGTH])


class MavenReporter(_JvmReporter):
    name = "maven"
    used_with = ("pom.xml",)
    build_folder = "target"
    reports = tuple(
        f"{module}target/{plugin}-reports/TEST-*.xml"
        for module in _MODULES
        for plugin in ("surefire", "failsafe")
    )
    compile_failure = re.compile(
        r"^\[ERROR\] Failed to execute goal \S+:(test-?)?compile ", re.MULTILINE | re.IGNORECASE
    )


class GradleReporter(_JvmReporter):
    """Reads Gradle's reports. Deleting the old ones also makes it rerun an up-to-date task."""

    name = "gradle"
    used_with = ("*.gradle", "*.gradle.kts")
    build_folder = "build"
    reports = tuple(f"{module}build/test-results/**/TEST-*.xml" for module in _MODULES)
    compile_failure = re.compile(r"^Execution failed for task '[^']*:compile\w+'", re.MULTILINE)


class _Sources:
    """Finds the file that defines a class, which the reports do not name."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_class: dict[str, list[str]] = defaultdict(list)
        for path in sorted(paths):
            stem, _, ending = path.rpartition(".")
            if ending in _SOURCE_ENDINGS:
                self._by_class[stem.rpartition("/")[2]].append(path)

    def locate(self, result: TestResult, module: str) -> TestResult:
        """Return a result with its file, or else its module's folder, and its usual aliases."""
        classname = result.id.suites[-1] if result.id.suites else ""
        outer = classname.partition("$")[0]
        named = self._by_class.get(outer.rpartition(".")[2], [])
        in_module = [path for path in named if not module or path.startswith(f"{module}/")]
        package = f"/{outer.replace('.', '/')}."
        file = min(
            in_module,
            key=lambda path: (package not in f"/{path}", path.count("/")),
            default=module,
        )
        # Gradle writes `adds()` where Surefire writes `adds`.
        method = result.id.name.removesuffix("()")
        if method == classname:  # Surefire's record of a failure outside any test
            method = ""
        test = TestId(file, (classname,) if classname else (), method, result.id.parameters)
        owners = (classname, classname.rpartition(".")[2]) if method else ()
        spellings = (f"{owner}{mark}{method}{test.parameters}" for owner in owners for mark in "#.")
        return replace(result, id=test, aliases=(*result.aliases, *spellings))
