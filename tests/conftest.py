"""Every test gets its own home, folder and environment, so none sees the user's keys or logins."""

import os
import pwd
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from bakeoff.engine.local import cores

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A test run that was started in the background would hand these on to its commands as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

HAS_GH = bool(shutil.which("gh"))
LINUX_BACKENDS = ("bubblewrap", "landlock", "container")
KEPT = ("PATH", "LANG", "TERM", "TMPDIR", "PYENV_ROOT", "RUSTUP_HOME", "CARGO_HOME", "CI")
KEPT_PREFIXES = ("PYTEST_", "BAKEOFF_TEST_", "HF_HUB_", "SSL_CERT_", "PIP_", "NODE_EXTRA_")
for variable, folder in (("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")):
    os.environ.setdefault(variable, str(Path.home() / folder))


def pytest_xdist_auto_num_workers():
    """Use one worker more than there are cores, because many tests wait for other processes."""
    return cores() + 1


def pytest_runtest_setup(item):
    """Outside Linux, skip a test that is marked `linux` or has a Linux backend as a parameter."""
    if sys.platform == "linux":
        return
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    named = [each for each in parameters if isinstance(each, str) and each in LINUX_BACKENDS]
    if named or item.get_closest_marker("linux"):
        pytest.skip(f"{named[0] if named else 'this test'} needs Linux")


@pytest.fixture(scope="session")
def users_home():
    """Only for installing packages. Bakeoff itself never runs with it."""
    return Path(pwd.getpwuid(os.getuid()).pw_dir)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, tmp_path, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name not in KEPT and not name.startswith(KEPT_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    if HAS_GH:  # mining would run it, so a stand-in that fails comes first
        stand_in = tmp_path_factory.mktemp("bin") / "gh"
        stand_in.write_text("#!/bin/sh\nexit 4\n")
        stand_in.chmod(0o755)
        monkeypatch.setenv("PATH", f"{stand_in.parent}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return folder
