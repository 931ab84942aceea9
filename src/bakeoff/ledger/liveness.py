"""Whether a run's process is alive. The kernel drops its lock at death, so nothing times out."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def living(root: Path, run_id: str) -> Iterator[None]:
    path = _lock_path(root, run_id)
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def is_alive(root: Path, run_id: str) -> bool:
    try:
        with _lock_path(root, run_id).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def _lock_path(root: Path, run_id: str) -> Path:
    return root / ".locks" / run_id
