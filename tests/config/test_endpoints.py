import pytest

from bakeoff.config import PRESETS, endpoint_for, find_key, keys_path, store_key
from bakeoff.config.tables import ProviderTable
from bakeoff.core.errors import UsageError

URL = "https://example.org/v1"


def route(model, base_url=None, kind="builtin", **providers):
    tables = {name: ProviderTable(**table) for name, table in providers.items()}
    endpoint = endpoint_for(kind, model, tables, base_url)
    return endpoint.base_url, endpoint.model, endpoint.key_env


def test_base_url_takes_the_name_as_typed_and_never_a_providers_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    assert route("openai/m", f"{URL}/chat/completions/") == (URL, "openai/m", None)
    for variable in ("ASTRA_GATEWAY_API_KEY", "BAKEOFF_API_KEY"):
        monkeypatch.setenv(variable, "dummy")
        assert route("m", URL) == (URL, "m", variable)


def test_a_known_prefix_picks_its_provider_and_any_other_goes_to_openai(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", URL)
    router = PRESETS["openrouter"].base_url
    assert route("openrouter/a/b") == (router, "a/b", "OPENROUTER_API_KEY")
    assert route("ollama/m")[1:] == ("m", None)
    assert route("unknown/m") == (URL, "unknown/m", "OPENAI_API_KEY")


def test_a_presets_key_does_not_follow_it_to_another_address():
    assert route("openai/m", openai={"base_url": URL}) == (URL, "m", None)
    assert route("m", openai={"base_url": URL})[0] == PRESETS["openai"].base_url
    assert route("own/m", own={"base_url": URL, "api_key_env": "OWN"}) == (URL, "m", "OWN")


@pytest.mark.parametrize("typed", ["https://example.org", "https://example.org/v1/"])
def test_a_vendors_upstream_follows_its_own_variable(monkeypatch, typed):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", typed)
    assert route(None, kind="claude") == (URL, None, "ANTHROPIC_API_KEY")


@pytest.mark.parametrize("url", ["example.org", "https://me:secret@example.org", "http://x:port"])
def test_an_unusable_address_is_refused_without_being_echoed(url):
    with pytest.raises(UsageError, match="--base-url") as error:
        route("m", url)
    assert "secret" not in f"{error.value} {error.value.hint}"


def test_a_stored_key_is_private_and_the_environment_beats_it(monkeypatch):
    store_key("OWN", " stored\n")
    assert (find_key("OWN"), keys_path().stat().st_mode & 0o777) == ("stored", 0o600)
    monkeypatch.setenv("OWN", "set\r")
    assert find_key("OWN") == "set"
    monkeypatch.setenv("OWN", "pasted…")
    with pytest.raises(UsageError, match="OWN holds a character"):
        find_key("OWN")
