import unittest

from money import split


class Remainders(unittest.TestCase):
    def test_the_largest_remainder_gets_the_cent(self):
        self.assertEqual(split(10, [1, 2]), [3, 7])

    def test_a_weight_of_zero_gets_nothing(self):
        self.assertEqual(split(5, [0, 1, 1]), [0, 3, 2])

    def test_shares_always_add_up(self):
        for cents in [*range(50), 10**18 + 1]:
            self.assertEqual(sum(split(cents, [3, 5, 7])), cents)
