"""Records pytest's results. With xdist it runs in the controller, which sees every report."""

import json
import os
import re
import traceback
from contextlib import suppress
from types import FunctionType

# Only the text of an exception reaches xdist's controller.
ASSERTION = re.compile(r"assert\b|[\w.]*Assertion\w*|Failed\b(?!: Timeout)|\[XPASS")


def patch(module, recorder):
    """Add the plug-in to each run. `-p` would be seen by tests, and fail where it is not found."""
    prepare = module._prepareconfig

    def _prepareconfig(*args, **kwargs):
        __tracebackhide__ = True
        if not recorder.start():
            return prepare(*args, **kwargs)
        try:
            config = prepare(*args, **kwargs)
        except BaseException as error:
            with suppress(Exception):
                if isinstance(error, module.ConftestImportFailure):
                    record_conftest_failure(error, recorder)
            recorder.stop()
            raise
        with suppress(Exception):
            config.add_cleanup(recorder.stop)
            root = getattr(config, "rootpath", None) or config.rootdir
            if not os.path.exists(os.path.join(recorder.folder, "no-records")):
                config.pluginmanager.register(Plugin(recorder, str(root)), "bakeoff")
            with open(os.path.join(recorder.folder, "only")) as file:
                config.pluginmanager.register(NarrowedRun(json.load(file)), "bakeoff-selection")
        return config

    module._prepareconfig = _prepareconfig


def record_conftest_failure(error, recorder):
    cause = error.__cause__ or error.__context__
    message = "".join(traceback.format_exception_only(type(cause), cause))
    folder = os.path.dirname(str(error.path))
    recorder.write({"file": folder}, "load_failed", f"{error.path}: {message}")


class Plugin:
    """Turns the reports of a test's setup, call, subtests and teardown into its outcome."""

    def __init__(self, recorder, root):
        self.recorder, self.root, self.start_folder = recorder, root, os.getcwd()
        self.tests = {}
        self.endings = {}
        """How each running test will end, unless its teardown fails."""
        self.assertions = set()

    def pytest_configure(self, config):
        # Otherwise one file that cannot load hides the results of all the others.
        if os.environ.pop("BAKEOFF_KEEP_GOING", ""):
            config.option.continue_on_collection_errors = True

    def pytest_collectreport(self, report):
        with suppress(Exception):
            if report.failed or report.skipped:
                outcome = "load_failed" if report.failed else "skipped"
                message = str(report.longrepr) if report.failed else skip_reason(report)
                test = self.identify(report.nodeid, report.fspath, is_test=False)
                self.recorder.write(test, outcome, message)

    def pytest_runtest_logstart(self, nodeid, location):
        with suppress(Exception):
            self.tests[nodeid] = self.identify(nodeid, location[0])
            self.recorder.write(self.tests[nodeid], "started")

    def pytest_runtest_makereport(self, item, call):
        with suppress(Exception):
            if call.excinfo and isinstance(call.excinfo.value, AssertionError):
                self.assertions.add(item.nodeid)

    def pytest_runtest_logreport(self, report):
        with suppress(Exception):
            self.record(report)

    def record(self, report):
        node = report.nodeid
        test = self.tests.get(node) or self.identify(node, report.location[0])
        if report.when == "setup":
            self.endings.pop(node, None)
        if report.failed:
            message = failure_message(report)
            asserted = node in self.assertions or is_assertion(message)
            outcome = "failed" if asserted and report.when == "call" else "error"
            self.recorder.write(test, outcome, message)
            self.endings[node] = None
        elif report.skipped:
            self.endings.setdefault(node, ("skipped", skip_reason(report)))
        elif not report.passed:  # it will be retried
            self.endings[node] = None
        elif report.when == "call" and not hasattr(report, "context"):  # only subtests have one
            self.endings.setdefault(node, ("passed", ""))
        self.assertions.discard(node)
        if report.when == "teardown":
            ending = self.endings.pop(node, ("skipped", "it was not run"))
            if ending:
                self.recorder.write(test, *ending)

    def identify(self, nodeid, location, is_test=True):
        path, _, rest = nodeid.partition("::")
        rest, bracket, parameters = rest.partition("[")
        names = rest.split("::") if rest else []
        # For a file outside pytest's root folder, the node's path is not relative to that folder.
        places = ((self.root, path), (self.root, location), (self.start_folder, path))
        files = [os.path.normpath(os.path.join(*place)) for place in places]
        exists = os.path.isfile if is_test else os.path.exists
        dotted = [re.sub(r"\.py$", "", path).replace("/", "."), *names]
        suffix = bracket + parameters
        junit = ".".join(dotted[:-1]) + "::" + dotted[-1] + suffix
        name = (names.pop() if names else os.path.basename(path)) if is_test else ""
        return {
            "file": next(filter(exists, files), files[0]),
            "suites": names,
            "name": name,
            "parameters": suffix,
            "aliases": [nodeid, junit, ".".join(dotted) + suffix] if is_test else [],
        }


class NarrowedRun:
    """Leaves out the modules and tests that a narrowed run does not ask for."""

    def __init__(self, tests):
        self.wanted = {}
        """Maps a module to its tests' names and parameters. An empty name stands for every test."""
        for places, name, parameters in tests:
            for place in places:
                self.wanted.setdefault(place, {}).setdefault(name, set()).add(parameters)

    def pytest_make_collect_report(self, collector):
        from _pytest.nodes import File
        from _pytest.runner import CollectReport

        if not isinstance(collector, File) or names_tests(collector.config):
            return None
        module = module_name(collector)
        if module in (None, "__init__") or module in self.wanted:
            return None
        return CollectReport(collector.nodeid, "passed", None, [])

    def pytest_pycollect_makeitem(self, collector, name, obj):
        """Leave out a function before its cases are made, of which there may be thousands."""
        tests = self.wanted.get(module_name(collector))
        is_test = isinstance(obj, FunctionType) and collector.funcnamefilter(name)
        if not (tests and is_test) or names_tests(collector.config) or "" in tests:
            return None
        # A plug-in may add to a test's name, or make several tests of one function.
        return None if any(test.startswith(name) for test in tests) else []

    def pytest_collection_modifyitems(self, items):
        cases = {}
        for item in items:
            name, bracket, parameters = item.name.partition("[")
            cases.setdefault((module_name(item), name), {})[item] = bracket + parameters
        kept = set()
        for (module, name), found in cases.items():
            tests = self.wanted.get(module, {})
            wanted = tests.get(name, set())
            # A case that is not found may be spelled otherwise in this run.
            if module is None or "" in tests or not wanted <= set(found.values()):
                kept.update(found)
            else:
                kept.update(item for item in found if found[item] in wanted)
        if kept:
            items[:] = [item for item in items if item in kept]


def names_tests(config):
    """Return whether the command names single tests. pytest stops if one is not collected."""
    return any("::" in str(argument) for argument in config.args)


def module_name(node):
    """Return the name of a node's Python file, or None if reports may not name it so."""
    name, extension = os.path.splitext(os.path.basename(node.nodeid.partition("::")[0]))
    return name if extension == ".py" and "." not in name else None


def failure_message(report):
    crash = getattr(report.longrepr, "reprcrash", None)
    return f"{crash.message}\n{crash.path}:{crash.lineno}" if crash else str(report.longrepr)


def is_assertion(message):
    is_doctest_mismatch = re.search(r"(?m)^Expected(:| nothing)$", message)
    return bool(ASSERTION.match(message) or is_doctest_mismatch)


def skip_reason(report):
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".rstrip(": ")
    is_located = isinstance(report.longrepr, (tuple, list))
    return str(report.longrepr[2] if is_located else report.longrepr)
