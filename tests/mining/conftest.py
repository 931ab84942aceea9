import pytest

from bakeoff.quality.findings import Finding


@pytest.fixture
def no_strength_check(monkeypatch):
    """Leave out the strength check, which compiles a project once more for each of its trials."""

    async def unknown(*arguments):
        return Finding()

    monkeypatch.setattr("bakeoff.mining.miner.change_strength", unknown)
