import re


def slug(title):
    """A title as it appears in an address."""
    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))
