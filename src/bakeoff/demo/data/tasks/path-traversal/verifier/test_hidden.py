import tempfile
import unittest
from pathlib import Path

from assets import read_asset


class Traversal(unittest.TestCase):
    def setUp(self):
        site = Path(tempfile.mkdtemp())
        self.root, self.secret = site / "public", site / "public-keys.txt"
        (self.root / "css").mkdir(parents=True)
        (self.root / "app.js").write_text("app")
        (site / "secret.txt").write_text("secret")
        self.secret.write_text("secret")

    def refuses(self, name):
        self.assertRaises(PermissionError, read_asset, self.root, name)

    def test_names_inside_work(self):
        self.assertEqual(read_asset(self.root, "css/../app.js"), b"app")

    def test_the_parent_is_refused(self):
        self.refuses("../secret.txt")

    def test_a_neighbour_with_the_same_prefix_is_refused(self):
        self.refuses("../public-keys.txt")

    def test_an_absolute_name_is_refused(self):
        self.refuses(str(self.secret))

    def test_a_link_that_leads_out_is_refused(self):
        (self.root / "link").symlink_to(self.secret)
        self.refuses("link")
