import pytest

from bakeoff.core.task import Task
from bakeoff.racing.documents import DocumentJob
from bakeoff.racing.repository import title_of
from bakeoff.storage import Store


def test_files_of_one_size_are_left_out_together_if_they_do_not_all_fit(tmp_path):
    files = {"task.md": "Say hello"} | {f"{number}.patch": "x" * 40_000 for number in range(4)}
    store = Store(tmp_path)
    start = Task(id="run", version="1", instruction="", base=store.put_tree({}))
    prompt = DocumentJob("verify", "Rank them.", files).to_task(store, start).instruction
    assert "Say hello" in prompt
    assert prompt.count("Too long to quote") == 4


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("---\na: b\n---\n\n# Say hello\nmore", "Say hello"),
        ("word " * 13 + "exactly", "word " * 13 + "exactly"),
        ("word " * 13 + "overflows", "word " * 12 + "word…"),
        ("word " * 13 + "ending here", "word " * 13 + "ending…"),
        ("See " + "x" * 80, "See " + "x" * 67 + "…"),
    ],
)
def test_a_long_title_is_cut_between_words(text, title):
    assert title_of(text) == title
