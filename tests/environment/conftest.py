import pytest
from support.workshop import BACKENDS, open_workshop


@pytest.fixture(params=BACKENDS)
async def shop(request, tmp_path):
    return await open_workshop(tmp_path, request.param)


@pytest.fixture
async def bubblewrap(tmp_path):
    return await open_workshop(tmp_path)
