def sort_key(version):
    release, _, pre = version.partition("+")[0].partition("-")
    names = [(0, int(name)) if name.isdigit() else (1, name) for name in pre.split(".")]
    return tuple(int(part) for part in release.split(".")), not pre, names


def newest(versions):
    return max(versions, key=sort_key)
