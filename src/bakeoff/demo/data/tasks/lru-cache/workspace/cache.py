class LRUCache:
    """Holds up to `capacity` entries."""

    def __init__(self, capacity):
        self.capacity = capacity
        self._entries = {}

    def get(self, key, default=None):
        return self._entries.get(key, default)

    def put(self, key, value):
        if len(self._entries) >= self.capacity:
            del self._entries[next(iter(self._entries))]
        self._entries[key] = value
