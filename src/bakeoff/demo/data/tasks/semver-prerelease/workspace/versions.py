def sort_key(version):
    return tuple(int(part) for part in version.split("."))


def newest(versions):
    return max(versions, key=sort_key)
