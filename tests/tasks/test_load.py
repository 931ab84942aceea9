"""Loading task folders, as people really write and save them."""

import os
from pathlib import Path

import pytest
from support.files import write
from support.tasks import make_task

from bakeoff.core.errors import UsageError
from bakeoff.core.files import MB
from bakeoff.storage import Store
from bakeoff.tasks import find_tasks, inline_task, load_task
from bakeoff.tasks.project import read_id

PROJECT = """\
[project]
id = "café api"
version = 1

[bench]
models = ["m"]
steps = 7

[verification]
command = "./run.sh"
format = "exit"
pass_score = 80
protect = ["tests/**"]
"""
FILES = {
    "project.toml": PROJECT,
    "instruction.md": "Mend the café.\nThank you.\n",
    "verifier/run.sh": "#!/bin/sh\ntrue\n",
}


@pytest.fixture
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("results") / "store")


@pytest.fixture
def load(tmp_path, store):
    return lambda files, name="t": load_task(make_task(tmp_path / name, files), store)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text if text.startswith("#!") else text.rstrip(),
    ],
    ids=["byte-order mark", "UTF-16", "CRLF", "no last line end"],
)
def test_a_task_is_the_same_however_its_files_were_saved(load, save):
    saved = load({name: save(text) for name, text in FILES.items()}, "mes tâches/é 1")
    assert (saved.task, saved.bench) == (load(FILES).task, load(FILES).bench)


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("version = 1", 'version = "1"'),
        ('["m"]', '"m"'),
        ('["tests/**"]', '"tests/**"'),
        ("80", '"80%"'),
        ("7", '"7"'),
        ('"exit"', '"Exit"'),
    ],
)
def test_values_are_read_however_they_were_typed(load, clean, typed):
    other = load(FILES | {"project.toml": PROJECT.replace(clean, typed)}, "other")
    assert (other.task, other.bench) == (load(FILES).task, load(FILES).bench)


def test_a_script_gets_its_run_bit_back(load, store):
    assert store.tree(load(FILES).task.verifier.files)["run.sh"].mode == 0o755


def test_an_astra_task_has_its_paths_template_and_extensions(load, store):
    project = """
        [project]
        workspace = 'public\\codebase'
        [templates]
        bench = ".astra/bench.md"
        [extensions]
        directories = [".astra/extensions"]
    """
    files = {
        "project.toml": None,
        ".astra/project.toml": project,
        ".astra/bench.md": "Do: {{task}} {{ 7 * 7 }}",
        ".astra/extensions/b.md": "Second",
        ".astra/extensions/a.md": "First",
        "public/codebase/app.py": "",
        "verifier/run_verifier.py": "parser.add_argument('--report')",
    }
    task = load(files).task
    assert task.prompt == "Do: Mend add.\n {{ 7 * 7 }}\n\nFirst\n\nSecond"
    assert list(store.tree(task.base)) == ["app.py"]
    assert task.verifier.command == 'python3 verifier/run_verifier.py --report "$BAKEOFF_REPORT"'
    assert not any(path.startswith("solution") for path in store.tree(task.verifier.files))


def test_only_a_greenfield_task_may_lack_its_workspace(load, store):
    files = {"workspace/calc.py": None, "project.toml": "[project]\ntype = 'greenfield'"}
    assert store.tree(load(files).task.base) == {}
    with pytest.raises(UsageError, match="not a folder"):
        load({"workspace/calc.py": None}, "brown")


def test_caches_and_bench_defaults_do_not_change_a_task(load):
    files = {"verifier/run_verifier.py": "", "project.toml": "[project]\nid = 'a'\n"}
    litter = {"workspace/__pycache__/calc.pyc": "x", "verifier/.DS_Store": "x"}
    litter["project.toml"] = files["project.toml"] + "[bench]\nsteps = 9\n"
    assert load(files | litter, "other").task == load(files).task


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"project.toml": "[bench]\nstep = 1"}, 'unknown key "step" in [bench]'),
        ({"project.toml": "[project]\nid = '../up'"}, "names a folder"),
        ({"project.toml": "[project]\ninstruction = '../x.md'"}, "leads out of the task"),
        ({"project.toml": "[project]\nworkspace = '.'"}, "would show the agent solution/"),
        ({"project.toml": "[environment]\nshare = ['solution']"}, "would show the agent"),
        ({"project.toml": "[verification]\nstart = 'x'"}, "base_url"),
        ({"project.toml": "[verification]\nrequired = ['a']"}, "junit"),
        ({"project.toml": "[verification]\nreport = '../r.json'"}, "relative path"),
        ({"project.toml": "[verification]\nbase_url = 'http://example.org'"}, "127.0.0.1"),
        ({"project.toml": "[verification]\nbase_url = 'http://127.0.0.1:x'"}, "base_url"),
        ({"project.toml": "[verification]\ntoken_env = 'OPENAI_API_KEY'"}, "model's key"),
        ({"project.toml": "[templates]\nbench = 'instruction.md'"}, "leaves out the instruction"),
        ({".astra/project.toml": ""}, "has both"),
        ({"verifier/test_it.py": ""}, "nothing says how to verify"),
        ({"instruction.md": None}, "cannot read the instruction"),
        ({"instruction.md": " \n"}, "is empty"),
        ({"instruction.md": "café".encode("latin-1")}, "line 1 is not UTF-8"),
        ({"instruction.md": "x" * (2 * MB + 1)}, "2,097,153 bytes; the limit is 2 MB"),
        ({"project.toml": "#" * (MB + 1)}, "1,048,577 bytes; the limit is 1 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_task_is_refused_with_a_remedy(load, files, message):
    with pytest.raises(UsageError) as caught:
        load(files)
    assert message in caught.value.message
    assert caught.value.hint


@pytest.mark.parametrize("name", ["instruction.md", "workspace", "verifier/expected"])
def test_no_link_brings_in_a_file_from_outside(tmp_path, store, name):
    outside = write(tmp_path / "outside", {"file": "private"})
    files = {"instruction.md": "Do.", "workspace/a": "", "verifier/run_verifier.py": ""}
    kept = {path: text for path, text in files.items() if not path.startswith(name)}
    folder = write(tmp_path / "t", {"project.toml": "", **kept})
    os.symlink(outside if name == "workspace" else outside / "file", folder / name)
    with pytest.raises(UsageError, match="leads out of"):
        load_task(folder, store)


def test_a_suite_is_found_in_name_order_and_each_task_once(tmp_path):
    for name in ("suite/b", "suite/a/deep", "suite/b/workspace/inner", "suite/.hidden"):
        make_task(tmp_path / name)
    found = find_tasks([Path("suite"), Path("suite/b/project.toml")])
    assert found == [Path("suite/a/deep"), Path("suite/b")]
    with pytest.raises(UsageError, match="no task here"):
        find_tasks([Path("suite/b/solution")])


def test_a_task_given_inline_is_new_with_each_wording_and_hides_no_solution(tmp_path, store):
    folder = make_task(tmp_path / "t")
    one, two = (inline_task(store, folder / "workspace", text, None).task for text in "12")
    assert one.version != two.version
    with pytest.raises(UsageError, match="is a task folder"):
        inline_task(store, folder, "Do it", None)


def test_the_id_that_is_read_alone_is_that_of_the_loaded_task(tmp_path):
    files = {"project.toml": "", "instruction.md": "Do it.", "workspace/a": ""}
    folder = write(tmp_path / "fix login (copy)", files)
    assert read_id(folder) == load_task(folder, Store(tmp_path / "store")).task.id
