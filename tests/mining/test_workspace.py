from support.files import write
from support.mining import History

from bakeoff.storage import Store
from bakeoff.tasks import load_task


async def test_files_in_a_mined_tasks_workspace_are_laid_over_its_snapshot(tmp_path):
    history, store = History(), Store(tmp_path / "store")
    history.add("new")
    await history.mine()
    task = history.task()
    mined = load_task(task, store).task.base
    (task / "workspace/src").mkdir(parents=True)
    assert load_task(task, store).task.base == mined

    write(task / "workspace", {"AGENTS.md": "Be brief.", "src/old": "newer"})
    tree = store.tree(load_task(task, store).task.base)
    assert tree.keys() == {*store.tree(mined), "AGENTS.md"}
    assert store.get(tree["src/old"].sha256) == b"newer"

    write(task / "workspace", {"tests": ""})
    assert "tests/old.sh" not in store.tree(load_task(task, store).task.base)
