"""A benchmark runs from a home that is missing, closed or oddly named."""

import os
import pwd
from pathlib import Path

import pytest
from support.bench import column, make_task
from support.command import bakeoff
from support.files import write
from support.users import pass_as_ordinary_user

from bakeoff.core.files import in_home
from bakeoff.core.isolation import Policy
from bakeoff.sandbox.view import cache_folder


@pytest.mark.parametrize("name", ["with a space", "closed", "file/below"])
def test_a_fair_candidate_is_scored_whatever_the_home(factory, tmp_path, name):
    write(tmp_path, {"file": "", "temp/.keep": ""})
    (tmp_path / "closed").mkdir(mode=0)
    unquoted = "grep -qx hello $BAKEOFF_CANDIDATE/greeting.txt"
    make_task(check=unquoted, more="[environment]\nallow_hosts = ['example.org']")
    env = {"HOME": str(tmp_path / name), "TMPDIR": str(tmp_path / "temp")}
    flags = ("--agent", "reference,idle", "--sandbox", factory.backend.name, "--trust", "--json")
    assert column(bakeoff("bench", "tasks", *flags, env=env).rows, "solved") == [True, False]


@pytest.mark.slow
def test_a_fair_candidate_is_scored_for_an_ordinary_user_too():
    pass_as_ordinary_user("tests/workspaces/test_homes.py")


def test_a_link_in_the_temp_folder_is_not_taken_for_scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    folder = cache_folder(Policy())
    assert folder == tmp_path / f"bakeoff-{os.getuid()}"
    folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    assert tmp_path not in cache_folder(Policy()).parents


def test_a_user_may_have_no_home_at_all(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert in_home(".cache") == Path("/nonexistent/.cache")


async def test_java_is_told_the_home_of_a_sandbox_that_belongs_to_no_task(bubblewrap, tmp_path):
    (folder := tmp_path / "project").mkdir()
    async with bubblewrap.sandbox_in(folder) as sandbox:
        done = await sandbox.run('test "$MAVEN_OPTS" = "-Duser.home=$HOME"')
    assert done.exit_code == 0
