from pathlib import Path


def read_asset(root, name):
    """The contents of a file under the public folder."""
    return Path(root, name).read_bytes()
