import pytest
from support.mining import History

from bakeoff.core.task import Environment
from bakeoff.mining import history as history_module
from bakeoff.mining.instruction import is_thin, join_messages
from bakeoff.mining.message_noise import without_noise
from bakeoff.mining.recipe import Recipe


def walked(history, *known):
    return list(
        history_module.HistoryWalker(history.root, Recipe("", Environment())).commits("HEAD", known)
    )


def unfit(history):
    return {
        commit.subject: commit.skip_reason and commit.skip_reason[0] for commit in walked(history)
    }


def test_releases_and_reverts_are_dropped_and_fixes_that_sound_like_them_are_not():
    expected = {
        **dict.fromkeys(("v1.2.0", "Release 2.0", "chore(release): v1.6.3"), "release"),
        **dict.fromkeys(
            ("[ci] release (#5)", "Bump version to 3.1", "Prepare 1.0.0-rc1"), "release"
        ),
        **dict.fromkeys(('Revert "Add x"', "revert: drop y"), "revert"),
        **dict.fromkeys(("Release the lock on a timeout", "Parse version 1.2 headers"), None),
        **dict.fromkeys(("fix: release sockets", "Revertible edits keep their order"), None),
    }
    history = History()
    for number, subject in enumerate(expected):
        history.add(f"w{number}", subject)
    assert unfit(history) == {**expected, "Start": "no_parent"}


def test_a_commit_needs_both_source_and_tests(monkeypatch):
    monkeypatch.setattr(history_module, "_PAGE", 2)
    history = History()
    history.commit("Source", {"src/old": "new"})
    history.commit("Prose", {"tests/old.sh": "", "README.md": "", "docs/conf.py": ""})
    history.commit("Nothing", {})
    history.add("big", **{f"src/{number}": "" for number in range(50)})
    history.git("revert", "--no-edit", history.add("regret"))
    history.add("odd", **{"src/:a b\n": ""})
    assert unfit(history) == {
        "Add odd": None,
        'Revert "Add regret"': "revert",
        "Add regret": None,
        "Add big": "too_large",
        "Nothing": "no_tests",
        "Prose": "no_source",
        "Source": "no_tests",
        "Start": "no_parent",
    }
    assert "src/:a b\n" in walked(history)[0].paths


def test_a_merged_branch_is_one_change_with_all_its_messages():
    history = History()
    history.git("switch", "-qc", "topic")
    history.commit("Write the test\n\nSigned-off-by: T <t@example.org>", {"tests/new.sh": ""})
    history.commit("Write the code", {"src/new": ""})
    history.git("switch", "-q", "main")
    meanwhile = history.commit("Meanwhile", {"src/other": ""})
    history.merge("topic", "Merge pull request #7 from someone/topic\n\nAdd the new thing")
    (merge,) = walked(history, meanwhile)
    assert (merge.skip_reason, merge.paths) == (None, ("src/new", "tests/new.sh"))
    assert join_messages(merge.messages) == "Add the new thing\n\nWrite the test\n\nWrite the code"


@pytest.mark.parametrize("message", ["Merge branch 'develop'", "Merge branch 'release/1.2'"])
def test_a_branch_of_many_changes_is_taken_commit_by_commit(message):
    history = History()
    history.git("switch", "-qc", "topic")
    names = [history.add("one"), history.add("two")]
    history.merge("topic", message)
    assert [commit.name for commit in walked(history) if not commit.skip_reason] == names[::-1]


def test_links_and_numbers_do_not_make_a_message_less_thin():
    assert is_thin("Fix it (#12) https://example.org/a/b/c/d/e/f/g/h/i/j/k 1 2 3 4 5 6 7 8 9 10")
    assert not is_thin("Round a size up to the next unit when it would otherwise read as 1000 kB")


@pytest.mark.parametrize(
    ("remote", "source", "is_whole"),
    [
        (None, "someone/master", True),
        (None, "us/develop", False),
        ("git@example.org:Us/project.git", "someone/develop", True),
        ("https://example.org/us/project", "us/main", False),
    ],
)
def test_a_pull_request_from_a_fork_is_one_change_whatever_its_branch(remote, source, is_whole):
    history = History()
    if remote:
        history.git("remote", "add", "origin", remote)
    history.git("switch", "-qc", "topic")
    history.add("one")
    last = history.add("two")
    history.merge("topic", f"Merge pull request #39 from {source}")
    assert (walked(history)[0].skip_reason is None) == is_whole

    resumed = history_module.HistoryWalker(history.root, Recipe("", Environment()), {last})
    assert last in [commit.name for commit in resumed.commits("HEAD", [])]


def test_lines_about_the_work_are_left_out_of_the_messages():
    noise = ["Apply suggestion from @x", "changelog/version", "fix lint", "WIP", "typo"]
    noise += ["Address review comments.", "Allow commas"]
    kept = ["* Fix typo in the --help text", "```\nwip\n\n\nwip\n```", "It breaks the\ntests"]
    squashed = "\n\n".join(["Allow commas (#2)", *(f"* {line}" for line in noise), *kept, kept[0]])
    assert join_messages(without_noise([squashed, *noise])) == "\n\n".join(
        ["Allow commas (#2)", *kept]
    )
    assert without_noise(["Fix typo"]) == ["Fix typo"]
