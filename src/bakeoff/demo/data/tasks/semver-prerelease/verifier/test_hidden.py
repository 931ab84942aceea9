import unittest

from versions import newest, sort_key


class Order(unittest.TestCase):
    def test_releases_go_by_number(self):
        self.assertEqual(newest(["1.9.0", "1.10.0", "1.2.3"]), "1.10.0")

    def test_a_release_follows_its_prereleases(self):
        self.assertEqual(newest(["2.0.0-rc.1", "2.0.0", "1.9.9"]), "2.0.0")

    def test_identifiers_are_compared_in_turn(self):
        names = ["7", "dev", "dev.3", "dev.20", "dev.x", "rc-final"]
        ordered = [f"3.1.0-{name}" for name in names]
        backwards = ordered[::-1]
        self.assertEqual(sorted(backwards, key=sort_key), ordered)

    def test_build_metadata_is_ignored(self):
        self.assertEqual(sort_key("1.0.0+x86-64"), sort_key("1.0.0"))
