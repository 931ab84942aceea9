"""A lock file leads to an install only if its manifest is there."""

import pytest

from bakeoff.storage import Store
from bakeoff.workspaces.ecosystems import ecosystems
from bakeoff.workspaces.ecosystems.installer import ManifestChanges, TreeVersion


def installs(tmp_path, before, added):
    store = Store(tmp_path / "store")
    old, new = (
        TreeVersion(store, {path: store.put_entry(text.encode()) for path, text in files.items()})
        for files in (before, before | added)
    )
    changes = ManifestChanges(old, new, added, {})
    return [
        found.manifest for each in ecosystems() for found in each.installer.find_installs(changes)
    ]


@pytest.mark.parametrize(
    ("lock", "manifest"),
    [
        ("uv.lock", "pyproject.toml"),
        ("poetry.lock", "pyproject.toml"),
        ("Cargo.lock", "Cargo.toml"),
        ("go.sum", "go.mod"),
        ("package-lock.json", "package.json"),
        ("Gemfile.lock", "Gemfile"),
    ],
)
def test_a_lock_file_needs_its_manifest(tmp_path, lock, manifest):
    assert installs(tmp_path, {}, {lock: "locked"}) == []
    assert installs(tmp_path, {manifest: ""}, {lock: "locked"}) == [manifest]


def test_a_pnpm_workspace_needs_no_manifest_at_its_top(tmp_path):
    before = {"pnpm-workspace.yaml": ""}
    assert installs(tmp_path, before, {"pnpm-lock.yaml": ""}) == ["package.json"]
