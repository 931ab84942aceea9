"""Ecosystems that plug-ins add, and the values that stored hashes depend on."""

import hashlib
import sys
from typing import get_args, get_type_hints

import pytest
from support.files import write

from bakeoff import plugins
from bakeoff.core.errors import UsageError
from bakeoff.storage import run_git
from bakeoff.workspaces.detection import checks_of, runners_of
from bakeoff.workspaces.ecosystems import ecosystems

FIELDS = 'manifests=["*.cabal"], test_command="cabal test", test_globs=("**/*Spec.hs",)'
FORMS = {
    "an instance": f"plugin = Ecosystem({FIELDS})",
    "a class with attributes": f"class plugin(Ecosystem): {FIELDS.replace(', test', '; test')}",
    "a class with a constructor": (
        f"class plugin(Ecosystem):\n def __init__(self): super().__init__('haskell', {FIELDS})"
    ),
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(source):
        files = {
            "haskell_plugin.py": f"from bakeoff.plugins import *\n{source}",
            "extra-1.dist-info/METADATA": "Name: extra\nVersion: 1\n",
            "extra-1.dist-info/entry_points.txt": (
                "[bakeoff.ecosystems]\nhaskell = haskell_plugin:plugin\n"
            ),
        }
        monkeypatch.syspath_prepend(write(tmp_path / "site", files))
        ecosystems.cache_clear()

    yield install
    sys.modules.pop("haskell_plugin", None)
    ecosystems.cache_clear()


def repository(tmp_path, files):
    run_git("init", "-q", cwd=write(tmp_path / "project", files))
    return tmp_path / "project"


@pytest.mark.parametrize("form", FORMS)
def test_a_plugin_with_few_fields_is_detected_and_its_tests_are_recognised(install, tmp_path, form):
    install(FORMS[form])
    [plugin] = ecosystems().plugins
    assert (plugin.name, plugin.programs) == ("haskell", ("cabal",))
    assert checks_of(repository(tmp_path, {"a.txt": ""})) == {}
    assert checks_of(repository(tmp_path, {"a.cabal": ""})) == {"tests": "cabal test"}
    assert ecosystems().used_by({"a.cabal", "Main.hs"}) == [plugin]
    assert "**/*Spec.hs" in set(ecosystems().test_globs) & set(ecosystems().mined_test_globs)
    assert plugin.is_test_file("src/ASpec.hs") and not plugin.is_test_file("src/A.hs")


def test_a_plugin_can_import_the_class_of_every_field():
    def classes(hint):
        inner = (kind for argument in get_args(hint) for kind in classes(argument))
        return {hint, *inner} if isinstance(hint, type) else set(inner)

    used = {kind for hint in get_type_hints(plugins.Ecosystem).values() for kind in classes(hint)}
    own = {kind.__name__ for kind in used if kind.__module__.startswith("bakeoff")}
    assert "Installer" in own and own <= set(plugins.__all__)


def test_two_ecosystems_that_start_the_same_program_each_get_a_check(install, tmp_path):
    install('plugin = Ecosystem(manifests=["a.cabal"], runners=[Runner("hs", "cargo hs")])')
    project = repository(tmp_path, {"a.cabal": "", "Cargo.toml": "[package]"})
    assert checks_of(project) == {"cargo-tests": "cargo test", "haskell-tests": "cargo hs"}
    assert [runner.name for _, runner in runners_of(project)] == ["hs"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent", "No module named 'absent'"),
        ("plugin = 3", "expected a bakeoff.plugins.Ecosystem, found int"),
        ("class plugin(Ecosystem):\n def __init__(self, x): ...", "required positional argument"),
        ("plugin = Ecosystem(test_glob=())", 'did you mean "test_globs"'),
        ("plugin = Ecosystem(manifests='a.cabal')", "manifests is 'a.cabal'"),
        ("plugin = Ecosystem(test_command=['cabal'])", "test_command is ['cabal']"),
        ("plugin = Ecosystem(test_globs=['../t'])", "not a path inside a project"),
        ("class plugin(Ecosystem): test_glob = ('t',)", 'did you mean "test_globs"'),
        ("plugin = Ecosystem(test_command='cabal test')", "needs manifests"),
    ],
)
def test_a_broken_plugin_is_named_with_the_cause(install, source, cause):
    install(source)
    with pytest.raises(UsageError, match='the ecosystem "haskell" from extra') as caught:
        ecosystems()
    assert cause in caught.value.message


def test_the_globs_and_commands_that_mined_tasks_store_are_those_of_the_first_release():
    runners = (runner for ecosystem in ecosystems() for runner in ecosystem.runners)
    commands = [f"{runner.command} {runner.junit_arguments}" for runner in runners]
    stored = "\n".join([*ecosystems().mined_test_globs, *ecosystems().mined_hooks, *commands])
    assert hashlib.sha256(stored.encode()).hexdigest()[:16] == "0adaf1c2eae71657"


def test_a_name_is_taken_out_of_a_scripts_imports():
    (node,) = (ecosystem for ecosystem in ecosystems() if ecosystem.name == "node")
    text = "import x, {\n  own as mine,\n  mul,\n} from './calc.js';\nmine();"
    shorter = node.without_names("a.test.mjs", text, {"own"})
    assert shorter == "import x, {\n  mul,\n} from './calc.js';\nmine();"
