import codecs
from pathlib import Path

import pytest
from support.files import git, write

from bakeoff.config import load_settings, select_agents, user_settings_path
from bakeoff.core.errors import UsageError

CLEAN = """\
# Réglages
version = 1
[agents.fast]
model = "openai/gpt-5-mini"
reasoning = "low"
[agents.mine]
command = '''
echo é
'''
[agents.claude]
extra_args = ["--effort", "very high"]
[profiles.default]
run = ["fast", "mine"]
verify = ["claude"]
[checks]
tests = "pytest -q"
[workspace]
share = [".venv"]
[prices."gpt-5-mini"]
input = 1.25
output = 10
"""


def load(text, own=None):
    if own is not None:
        write(user_settings_path().parent, {"config.toml": own})
    return load_settings(write(Path("dépôt x"), {"bakeoff.toml": text}))


def meaning(text):
    it = load(text)
    return select_agents(it), select_agents(it, stage="verify"), it.checks, it.workspace


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("version = 1", 'version = "1"'),
        CLEAN.replace("1.25", '"1.25"'),
        CLEAN.replace('"low"', '"Low "'),
        CLEAN.replace('["claude"]', '"claude"'),
        CLEAN.replace('["fast", "mine"]', '"fast, mine"'),
        CLEAN.replace('[".venv"]', '"./.venv/"'),
        CLEAN.replace('["--effort", "very high"]', "\"--effort 'very high'\""),
    ],
    ids=range(13),
)
def test_settings_as_people_save_them_mean_the_same(saved):
    assert meaning(saved) == meaning(CLEAN)
    (fast, mine), (claude,), *_ = meaning(saved)
    assert (fast.key, fast.price.input, mine.command) == ("fast-low", 1.25, "echo é\n")
    assert (claude.kind, claude.extra_args) == ("claude", ("--effort", "very high"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[check]", 'unknown key "check" did you mean "checks"?'),
        ("[agents.a]\nmodle = 'x'", 'unknown key "modle" in [agents.a] did you mean "model"?'),
        ("[checks]\ntests = “pytest”", "curly quotes"),
        ('[checks]\ntests = "C:\\Users"', "single quotes"),
        ("[checks]\ntests = true", '"tests" in [checks] should be text'),
        ("[prices.m]\ninput = -1\noutput = 1", '"input" in [prices.m]'),
        ("[prices.m]\ninput = 1", '"output" in [prices.m] is missing'),
        ("[agents.a]\nkind = 'command'", "and a command"),
        ("[workspace]\nshare = '../other'", "relative to its root"),
        ("```toml\n[checks]\n```", "Markdown fences"),
        ("[profiles.a]\nrun = 'x'\n[profiles.a]\nrun = 'y'", "has that table twice"),
        ("version = 99", "upgrade"),
        ("# é".encode("cp1252"), "line 1 is not UTF-8"),
        pytest.param("#" * 2**20 + "\n", "the limit is 1 MB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(text, said):
    with pytest.raises(UsageError, match=r"bakeoff\.toml") as error:
        load(text)
    assert said in f"{error.value} {error.value.hint}"


def test_a_repositorys_settings_override_the_users_and_are_found_from_a_subfolder():
    own = "[checks]\na = 'own'\nb = 'own'\nc = 'own'\n[sandbox]\ndeny_hosts = 'example.org'"
    load("[checks]\na = 'here'\nb = ''\n[sandbox]\ndeny_hosts = []", own)
    git("dépôt x", "init", "-q")
    settings = load_settings(write(Path("dépôt x/sub"), {}))
    assert settings.checks == {"a": "here", "c": "own"}
    assert settings.policy.deny_hosts == ("example.org",)


def test_flags_beat_the_profile_and_levels_multiply():
    chosen = select_agents(
        load(CLEAN), agents=["idle,claude:opus"], models=["m"], reasoning=["off,high"]
    )
    keys = ["idle-none", "claude:opus-none", "claude:opus-high", "m-none", "m-high"]
    assert [agent.key for agent in chosen] == keys
    assert (chosen[1].model, chosen[1].extra_args) == ("opus", ("--effort", "very high"))


def test_a_disabled_agent_leaves_its_profiles_and_cannot_be_named():
    settings = load(CLEAN.replace("[agents.fast]", "[agents.fast]\nenabled = false"))
    assert [agent.name for agent in select_agents(settings)] == ["mine"]
    with pytest.raises(UsageError, match="disabled"):
        select_agents(settings, agents=["fast"])


@pytest.mark.parametrize(
    ("flags", "hint"), [({"agents": ["fsat"]}, '"fast"'), ({"profile": "defualt"}, '"default"')]
)
def test_a_mistyped_name_gets_the_nearest(flags, hint):
    with pytest.raises(UsageError) as error:
        select_agents(load(CLEAN), **flags)
    assert f"did you mean {hint}" in error.value.hint
