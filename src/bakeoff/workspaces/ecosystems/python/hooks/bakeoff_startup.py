"""Waits for a test runner to be imported. Every Python process runs this, so it stays small."""

import atexit
import os
import sys

PROCESSES = "BAKEOFF_PYTHON_PROCESSES"
"""The variable that lists a token for each Python process above this one, and then its own."""
HOOKS = {
    "_pytest.config": "bakeoff_pytest",
    "unittest": "bakeoff_unittest",
    "sympy.testing.runtests": "bakeoff_sympy",
    "sympy.utilities.runtests": "bakeoff_sympy",  # before SymPy 1.6
}
if "BAKEOFF_COMPILE_CACHE" in os.environ:
    HOOKS["_pytest.assertion.rewrite"] = "bakeoff_bytecode"


class RunnerFinder:
    """An import hook that patches a runner's module as soon as it has been executed."""

    def __init__(self, folder, load):
        self.folder, self.load = folder, load
        self.tokens = [*os.environ.get(PROCESSES, "").split(), os.urandom(8).hex()]
        self.recorder = None

    def find_spec(self, name, path=None, target=None):
        if name not in HOOKS:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (
            finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec")
        )
        spec = next(filter(None, specs), None)
        # Any other kind of loader may be shared between modules.
        if spec and type(spec.loader).__name__ == "SourceFileLoader":

            def exec_module(module):
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                self.call(HOOKS[name], "patch", module)

            spec.loader.exec_module = exec_module
        return spec

    def at_exit(self):
        if hasattr(sys, "last_value"):
            self.call("bakeoff_unittest", "record_crash", sys.last_value)

    def call(self, hook, function, argument):
        try:
            records = self.load("bakeoff_records")
            self.recorder = self.recorder or records.Recorder(self.folder, self.tokens)
            getattr(self.load(hook), function)(argument, self.recorder)
        except Exception:
            return  # with no results, the exit status decides


def install(folder, load):
    finder = RunnerFinder(folder, load)
    os.environ[PROCESSES] = " ".join(finder.tokens)
    sys.meta_path.insert(0, finder)
    atexit.register(finder.at_exit)
