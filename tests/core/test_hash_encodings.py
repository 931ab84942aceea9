"""The digests in `digests.json` never change. The first release computed those that it knew."""

import json
from collections import namedtuple
from dataclasses import field, fields, is_dataclass, make_dataclass, replace
from pathlib import Path

import pytest
from support import samples
from support.samples import AGENT, CANDIDATE, PLAIN_ENVIRONMENT, RECIPE, TASK, TREE, A

from bakeoff.core.agent import AgentSpec
from bakeoff.core.candidate import Candidate, Entry, digest_of
from bakeoff.core.hash_encodings import encode_commit, encode_task_version
from bakeoff.core.task import (
    ArtifactPath,
    Environment,
    SeparateEnvironment,
    Task,
    Verifier,
    WorkspaceService,
)
from bakeoff.core.trial import Trial
from bakeoff.core.variant import McpServer, Variant
from bakeoff.mining.recipe import Recipe
from bakeoff.storage import store
from bakeoff.storage.ledger.inputs import inputs_of

GOLDEN = json.loads(Path(__file__).with_name("digests.json").read_text())
# digests.json holds the first release's hashes. A field that was added later is pinned here.
GOLDEN["separate trial"] = {
    **GOLDEN["bare trial"],
    **{part: GOLDEN["full trial"][part] for part in ("agent", "actions")},
    "verifier": "193bc0b2c3be8e90e517405147da065a41e4f4321479c34042ab66a69441e0f0",
}
BARE = Task("bare", "1", "Do it.", A)
SEPARATE = SeparateEnvironment(A, samples.ENVIRONMENT, (ArtifactPath("/app", ("*.log",)),))
CASES = {
    "full trial": Trial(TASK, AGENT),
    "bare trial": Trial(BARE, AgentSpec("m", "builtin", "m")),
    "usual trial": Trial(
        replace(BARE, verifier=Verifier("check"), environment=PLAIN_ENVIRONMENT),
        AgentSpec("reference", "reference"),
    ),
    "separate trial": Trial(
        replace(BARE, verifier=Verifier("check", "reward", separate=SEPARATE)), AGENT
    ),
    "full candidate": CANDIDATE,
    "empty candidate": Candidate(A),
    "full recipe": RECIPE,
    "bare recipe": Recipe("test", Environment()),
    "tree": TREE,
    "empty tree": {},
    "replay trial": Trial(
        BARE, AgentSpec("r", "replay", predictions="/p", predictions_sha256="0" * 64)
    ),
}
GOLDEN["replay trial"] = GOLDEN["bare trial"] | {
    "actions": GOLDEN["usual trial"]["actions"],
    "agent": "6ab5440d0918fe693927e2de05c194dfcb14937c62e77f7bf499bcde6b0764a3",
}
SERVERS = (McpServer("m", "c", (("B", "2"),)),)
VARIANT = Variant("p", ("a",), ("b",), (("A", "1"),), ("s",), SERVERS, True, "0" * 64)
CASES["variant trial"] = Trial(BARE, AgentSpec("v", "claude", extends="claude", variant=VARIANT))
GOLDEN["variant trial"] = GOLDEN["replay trial"] | {
    "agent": "f975f76e7e475cec3c896729455cee0c700dee330364ca7af2c4765775036c80"
}
SERVED = Environment(
    pass_env=("TOKEN",), services={"db": WorkspaceService("serve", "ping", 5432, 5)}
)
CASES["served trial"] = replace(CASES["bare trial"], task=replace(BARE, environment=SERVED))
GOLDEN["served trial"] = GOLDEN["bare trial"] | {
    "environment": "c5be1392b534653069a72582603e4f24bdba4168263a3936188ca7c369a8d5d1"
}
CASES["inline trial"] = replace(
    CASES["bare trial"], task=replace(BARE, verifier=Verifier("check", inline_tests=True))
)
GOLDEN["inline trial"] = GOLDEN["bare trial"] | {
    "verifier": "5c8bc94872ad36fedadcdf0c9c9512d9bd8c1c02a6c48f03a9c7d6d607eafbc2"
}
HASHED = [
    ("full trial", "task"),
    ("full trial", "task.verifier"),
    ("full trial", "task.verifier.service"),
    ("full trial", "task.verifier.role"),
    ("full trial", "task.environment"),
    ("full trial", "task.environment.container"),
    ("full trial", "task.environment.container.agent"),
    ("full trial", "agent"),
    ("full candidate", ""),
    ("full recipe", ""),
    ("full recipe", "environment"),
]


def hashes(value):
    if isinstance(value, Trial):
        return inputs_of([value])[0]
    return store.Hasher().put_tree(value) if isinstance(value, dict) else value.digest


def with_new_field(value, path, setting, **options):
    """A copy in which the part at `path` has another class name and one more field."""
    if path:
        name, _, rest = path.partition(".")
        inner = with_new_field(getattr(value, name), rest, setting, **options)
        return replace(value, **{name: inner})
    added = [("added", int, field(default=0, **options))]
    kind = make_dataclass("Renamed", added, bases=(type(value),), frozen=True)
    return kind(**vars(value), added=setting)


def parts(value):
    if is_dataclass(value):
        yield value
        for member in fields(value):
            yield from parts(getattr(value, member.name))


@pytest.mark.parametrize("name", CASES)
def test_a_hash_is_what_it_was(name):
    assert hashes(CASES[name]) == GOLDEN[name]


def test_the_keys_of_commits_and_the_versions_of_tasks_are_what_they_were():
    changes = {"z é": b":100644 100755 a b M", "a": b":000000 100644 0 c A"}
    assert digest_of(encode_commit("abc", changes)) == GOLDEN["commit"]
    assert digest_of(encode_commit("abc", {})) == GOLDEN["empty commit"]
    assert digest_of(encode_task_version("Say héllo.", A)) == GOLDEN["task version"]


@pytest.mark.parametrize(("name", "path"), HASHED)
def test_a_new_field_changes_the_hash_only_away_from_its_default(name, path):
    value = CASES[name]
    assert hashes(with_new_field(value, path, 0)) == GOLDEN[name]
    assert hashes(with_new_field(value, path, 1)) != GOLDEN[name]
    assert hashes(with_new_field(value, path, 1, metadata={"hashed": False})) == GOLDEN[name]


def test_a_new_field_of_an_entry_is_hashed_and_read_back(tmp_path, monkeypatch):
    longer = namedtuple("Longer", [*Entry._fields, "added"], defaults=[0])
    monkeypatch.setattr(store, "Entry", longer)
    assert hashes({path: longer(*entry) for path, entry in TREE.items()}) == GOLDEN["tree"]
    tree = {path: longer(*entry, 1) for path, entry in TREE.items()}
    digest = store.Store(tmp_path).put_tree(tree)
    assert digest != GOLDEN["tree"] and store.Store(tmp_path).tree(digest) == tree


def test_every_hashed_field_is_set_in_some_case():
    """Otherwise renaming it could change a hash unnoticed. A new field needs a new case."""
    values = [part for case in CASES.values() for part in parts(case)]
    hashed = (TASK, AGENT, CANDIDATE, RECIPE, samples.VERIFIER, samples.SERVICE, samples.ROLE)
    for kind in map(type, (*hashed, samples.ENVIRONMENT, samples.CONTAINER)):
        for member in fields(kind):
            seen = [getattr(value, member.name) for value in values if type(value) is kind]
            default = (
                member.default_factory() if callable(member.default_factory) else member.default
            )
            is_set = any(value != default for value in seen)
            assert is_set or not member.metadata.get("hashed", True), (kind, member.name)
