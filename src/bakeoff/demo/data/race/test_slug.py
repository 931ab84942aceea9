import unittest

from slug import slug


class Slugs(unittest.TestCase):
    def test_words(self):
        self.assertEqual(slug("Hello, world!"), "hello-world")

    def test_accent(self):
        self.assertEqual(slug("Café noir"), "cafe-noir")
