"""Making and reading small folders."""

import os
import subprocess
from pathlib import Path


def write(root, files):
    """Write {relative path: text or bytes} under a folder, and return the folder."""
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def contents(root, skip=()):
    """{relative path: (run bit, bytes) or a link's target} for all that is under a folder."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in skip]
        for name in [*folders, *files]:
            path = Path(folder, name)
            if path.is_symlink():
                found[str(path.relative_to(root))] = os.readlink(path)
            elif path.is_file() and name not in skip:
                runnable = bool(path.stat().st_mode & 0o100)
                found[str(path.relative_to(root))] = (runnable, path.read_bytes())
    return found


def files_holding(text, *folders):
    paths = (path for folder in folders for path in Path(folder).rglob("*"))
    files = (path for path in paths if path.is_file() and not path.is_symlink())
    return [path for path in files if text.encode() in path.read_bytes()]


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    command = ["git", "-C", str(folder), *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
