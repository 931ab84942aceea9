from pathlib import Path


def read_asset(root, name):
    """The contents of a file under the public folder."""
    root = Path(root).resolve()
    path = (root / name).resolve()
    if not path.is_relative_to(root):
        raise PermissionError(name)
    return path.read_bytes()
