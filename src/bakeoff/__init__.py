"""Run coding agents against each other in sandboxes, and verify what they make."""

from typing import TYPE_CHECKING

from bakeoff.core.version import VERSION as __version__

if TYPE_CHECKING:
    from bakeoff.api import (
        Agent,
        Attempt,
        BakeoffError,
        ExitStatus,
        Result,
        Stop,
        UsageError,
        apply,
        apply_async,
        backtest,
        backtest_async,
        bench,
        bench_async,
        compare,
        import_swe_bench,
        load,
        predictions,
        race,
        race_async,
        revise,
        revise_async,
        stop,
        undo,
        undo_async,
        watch,
    )
else:

    def __getattr__(name: str) -> object:
        """Import the API on first use, so that the command line starts quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'bakeoff' has no attribute {name!r}")
        from bakeoff import api

        return getattr(api, name)


__all__ = [
    "Agent",
    "Attempt",
    "BakeoffError",
    "ExitStatus",
    "Result",
    "Stop",
    "UsageError",
    "__version__",
    "apply",
    "apply_async",
    "backtest",
    "backtest_async",
    "bench",
    "bench_async",
    "compare",
    "import_swe_bench",
    "load",
    "predictions",
    "race",
    "race_async",
    "revise",
    "revise_async",
    "stop",
    "undo",
    "undo_async",
    "watch",
]
