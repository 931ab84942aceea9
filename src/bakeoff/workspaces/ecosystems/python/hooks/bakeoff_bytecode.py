"""Keeps compiled modules for the later runs of mining, by their content.

Python's own cache cannot: each run has a new copy of the workspace, with new file times.
"""

import marshal
import os
import sys
import warnings
from contextlib import suppress
from hashlib import sha256
from importlib.machinery import SourceFileLoader

FOLDER = os.environ.pop("BAKEOFF_COMPILE_CACHE", "")


def cached(make, source, *inputs):
    """Return the stored result of `make` for a source text, or else call it and store that."""
    # A warning from the compiler is an error under some filters.
    settings = repr((sys.version, sys.flags, warnings.filters, inputs))
    path = os.path.join(FOLDER, sha256(ascii(settings).encode() + source).hexdigest())
    with suppress(Exception), open(path, "rb") as file:
        return marshal.load(file)
    value = make()
    draft = path + "." + os.urandom(8).hex()
    with suppress(Exception):
        with open(draft, "wb") as file:
            marshal.dump(value, file)
        os.replace(draft, path)
    return value


def patch(rewrite, _recorder):
    """Cache the test modules that pytest's `rewrite` compiles, and all that is imported next."""
    rewrite_test, source_to_code = rewrite._rewrite_test, SourceFileLoader.source_to_code
    version = sys.modules["_pytest"].__version__

    def _rewrite_test(path, config):
        def make():
            # Older versions stamp a module with its file's status, and newer ones with a hash.
            stamp, code = rewrite_test(path, config)
            return stamp if isinstance(stamp, bytes) else None, code

        with open(path, "rb") as file:
            source = file.read()
        has_hook = config is not None and config.getini("enable_assertion_pass_hook")
        stamp, code = cached(make, source, str(path), version, has_hook)
        return stamp or os.stat(path), code

    def _source_to_code(self, data, path, *more, **options):
        def make():
            return source_to_code(self, data, path, *more, **options)

        return cached(make, data, path, more, options) if isinstance(data, bytes) else make()

    if FOLDER and int(version.split(".")[0]) >= 6:
        rewrite._rewrite_test = _rewrite_test
        SourceFileLoader.source_to_code = _source_to_code
