"""Records the results of any runner that calls a unittest suite, such as Django's.

With `--parallel`, Django replays its workers' events on the main process's result object.
"""

import os
import re
import sys
import traceback
from contextlib import suppress

__unittest = True  # unittest leaves this module's frames out of tracebacks

TEST_FILE = re.compile(r"(test.*|.*_tests?)\.py$")
TEST_NAME = re.compile(r"test\w*$")


def patch(module, recorder):
    for suite, method in ((module.BaseTestSuite, "__call__"), (module.TestSuite, "run")):
        setattr(suite, method, recording(getattr(suite, method), recorder))


def recording(run, recorder):
    """Wrap a method that runs a suite, so that the outermost call records its results."""

    def call(suite, result, *args, **kwargs):
        if not recorder.start():
            return run(suite, result, *args, **kwargs)
        replaced = {}
        with suppress(Exception):
            replaced = Listener(recorder).attach(result)
        try:
            return run(suite, result, *args, **kwargs)
        finally:
            for name, method in replaced.items():
                vars(result).pop(name, None)
                if method:
                    setattr(result, name, method)
            recorder.stop()

    return call


def record_crash(error, recorder):
    """Record a test file whose import ended the process, as in `python test_x.py`."""
    frames = traceback.extract_tb(error.__traceback__)
    files = [frame.filename for frame in frames if frame.name == "<module>"]
    if isinstance(error, SyntaxError):
        files.append(error.filename or "")
    # The innermost, because the outer ones may be scripts that start the runner.
    file = next((path for path in files[::-1] if TEST_FILE.match(os.path.basename(path))), None)
    if not file or recorder.has_run:
        return
    with open(file, "rb") as source:
        has_tests = b"TestCase" in source.read()
    if has_tests and recorder.start():
        message = describe((type(error), error, error.__traceback__))
        recorder.write({"file": os.path.abspath(file)}, "load_failed", message)
        recorder.stop()


class Listener:
    """Has a method for each method of `unittest.TestResult` that it listens to."""

    EVENTS = (
        *("startTest", "addSuccess", "addFailure", "addError", "addSkip", "addSubTest"),
        *("addExpectedFailure", "addUnexpectedSuccess"),
    )

    def __init__(self, recorder):
        self.recorder, self.start_folder = recorder, os.getcwd()

    def attach(self, result):
        """Listen to a result object, and return the attributes that this has replaced."""
        replaced = {name: vars(result).get(name) for name in self.EVENTS if hasattr(result, name)}
        for name in replaced:
            setattr(result, name, self.listening(getattr(result, name), getattr(self, name)))
        return replaced

    @staticmethod
    def listening(method, listener):
        def call(*args, **kwargs):
            with suppress(Exception):
                listener(*args, **kwargs)
            return method(*args, **kwargs)

        return call

    def startTest(self, test):
        self.write(test, "started")

    def addSuccess(self, test, **_):
        self.write(test, "passed")

    def addFailure(self, test, err):
        self.write(test, "failed", describe(err))

    def addError(self, test, err):
        if type(test).__name__ == "_FailedTest":
            self.write(test, "load_failed", str(err[1]))
        else:
            self.write(test, "error", describe(err))

    def addSkip(self, test, reason):
        is_subtest = type(test).__name__ == "_SubTest"
        self.write(test.test_case if is_subtest else test, "skipped", str(reason))

    def addSubTest(self, test, subtest, err):
        if err:
            outcome = "failed" if issubclass(err[0], test.failureException) else "error"
            self.write(test, outcome, f"{subtest._subDescription()} {describe(err)}")

    def addExpectedFailure(self, test, err):
        self.write(test, "skipped", "expected to fail")

    def addUnexpectedSuccess(self, test):
        self.write(test, "failed", "it passed, but was expected to fail")

    def write(self, test, outcome, message=""):
        fields = identify(test)
        if fields["file"]:  # before Python 3.9, the main module's path is relative
            fields["file"] = os.path.normpath(os.path.join(self.start_folder, fields["file"]))
        self.recorder.write(fields, outcome, message)


def identify(test):
    """Return the fields that identify a test, or the module or class that it stands in for."""
    kind = type(test)
    if kind.__name__ == "_ErrorHolder":  # described as "setUpClass (module.Class)"
        return identify_suite(test.description.partition("(")[2].rstrip(")"))
    if kind.__module__ == "unittest.loader":
        return {"file": find_module(test._testMethodName, str(getattr(test, "_exception", "")))}
    if hasattr(test, "_dt_test"):
        doctest = test._dt_test
        return {"file": doctest.filename or "", "name": doctest.name, "aliases": [test.id()]}
    if hasattr(test, "_testFunc"):
        return {"file": module_file(test._testFunc.__module__), "name": test.id()}
    owner, name = f"{kind.__module__}.{kind.__qualname__}", test._testMethodName
    dotted, full = f"{owner}.{name}", test.id()
    aliases = [full, f"{owner}::{name}", f"{name} ({owner})", f"{name} ({dotted})"]
    # A verbose run prints the result after the docstring's first line, so SWE-bench lists that.
    summary = (getattr(test, "_testMethodDoc", None) or "").strip().split("\n")[0].strip()
    return {
        "file": module_file(kind.__module__),
        "suites": kind.__qualname__.split("."),
        "name": name,
        "parameters": full[len(dotted) :] if full.startswith(dotted) else "",
        "aliases": [*aliases, summary] if summary and not TEST_NAME.match(summary) else aliases,
    }


def identify_suite(dotted):
    module, suites = dotted, []
    while module and module not in sys.modules:
        module, _, name = module.rpartition(".")
        suites.insert(0, name)
    return {"file": module_file(module), "suites": suites}


def module_file(name):
    return getattr(sys.modules.get(name), "__file__", None) or ""


def find_module(name, error):
    """Return the file or folder of a module that could not be imported."""
    path = name.replace(".", os.sep)
    # The loader may give only the last part of the name, but the traceback has the whole path.
    for file in re.findall(r'File "(.+?)", line', error):
        if file.endswith(f"{os.sep}{path}.py"):
            return file
        if file.endswith(os.path.join(os.sep + path, "__init__.py")):
            return os.path.dirname(file)
    places = (os.path.join(folder, path + end) for folder in sys.path for end in (".py", ""))
    return next(filter(os.path.exists, places), path + ".py")


def describe(err):
    """Return an exception's text, and then the place outside unittest where it was raised."""
    kind, error, trace = err
    message = "".join(traceback.format_exception_only(kind, error))
    frames = [pair for pair in traceback.walk_tb(trace) if not is_unittest(pair[0])]
    return message + "".join(f"{frame.f_code.co_filename}:{line}" for frame, line in frames[-1:])


def is_unittest(frame):
    # A frame that was sent by a parallel worker has kept little but its module's name.
    return "__unittest" in frame.f_globals or frame.f_globals.get("__name__") == "unittest.case"
