import unittest

from money import split


class Split(unittest.TestCase):
    def test_even_shares(self):
        self.assertEqual(split(100, [1, 1]), [50, 50])

    def test_no_cent_is_lost(self):
        self.assertEqual(split(100, [1, 1, 1]), [34, 33, 33])
