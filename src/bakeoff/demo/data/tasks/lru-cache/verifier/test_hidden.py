import unittest

from cache import LRUCache


class Eviction(unittest.TestCase):
    def setUp(self):
        self.cache = LRUCache(2)
        self.cache.put("a", 1)
        self.cache.put("b", 2)

    def held(self):
        return [self.cache.get(key) for key in "abc"]

    def test_reading_keeps_a_key(self):
        self.cache.get("a")
        self.cache.put("c", 3)
        self.assertEqual(self.held(), [1, None, 3])

    def test_updating_evicts_nothing(self):
        self.cache.put("b", 20)
        self.assertEqual(self.held(), [1, 20, None])

    def test_updating_keeps_a_key(self):
        self.cache.put("a", 10)
        self.cache.put("c", 3)
        self.assertEqual(self.held(), [10, None, 3])
