import unittest

from slug import slugify


class Slugify(unittest.TestCase):
    def test_words_are_joined_by_dashes(self):
        self.assertEqual(slugify("Top 10 Tips"), "top-10-tips")

    def test_punctuation_goes(self):
        self.assertEqual(slugify("Hello, world!"), "hello-world")
