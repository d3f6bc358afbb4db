import os

import pytest

from threadkeep._context.providers import PROVIDERS
from threadkeep._models.endpoints import endpoint_for
from threadkeep.errors import InputError

KEYS = {"OPENAI_API_KEY": "key-openai", "DEEPSEEK_API_KEY": "key-deepseek", "DASHSCOPE_API_KEY": "key-dashscope"}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("DEEPSEEK_", "DASHSCOPE_", "OLLAMA_HOST"))]:
        monkeypatch.delenv(name)
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)


@pytest.mark.parametrize(
    ("model", "name", "host", "key", "provider"),
    [
        ("openai:gpt-5", "gpt-5", "api.openai.com", "key-openai", "openai"),
        ("gpt-5", "gpt-5", "api.openai.com", "key-openai", "openai"),
        ("ft:gpt-5:acme::1", "ft:gpt-5:acme::1", "api.openai.com", "key-openai", "openai"),
        ("deepseek:deepseek-flash", "deepseek-flash", "api.deepseek.com", "key-deepseek", "deepseek"),
        ("dashscope:qwen-plus", "qwen-plus", "dashscope.aliyuncs.com", "key-dashscope", "qwen"),
        ("ollama:qwen3:8b", "qwen3:8b", "127.0.0.1:11434", None, "ollama"),
    ],
)
def test_a_preset_has_its_own_server_key_and_rules(model, name, host, key, provider):
    found = endpoint_for(model)
    assert (found.model, found.host, found.api_key, found.provider) == (name, host, key, provider)
    assert provider in PROVIDERS
    assert "key-" not in repr(found)


def test_a_bare_name_may_have_a_colon_and_goes_to_the_configured_server(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:8000/v1/")
    monkeypatch.setenv("MODEL_NAME", "qwen3:8b")
    found = endpoint_for(None)
    assert (found.model, found.base_url, found.provider) == ("qwen3:8b", "http://localhost:8000/v1", None)
    assert found.api_key == "key-openai"
    assert endpoint_for("deepseek:deepseek-flash").host == "api.deepseek.com"
    monkeypatch.delenv("OPENAI_API_KEY")
    assert endpoint_for("通义千问").api_key is None


def test_a_missing_key_is_named_and_no_other_is_borrowed(monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    with pytest.raises(InputError, match="Set DEEPSEEK_API_KEY"):
        endpoint_for("deepseek:deepseek-flash")


def test_a_server_given_as_an_argument_gets_only_the_key_given_with_it():
    assert endpoint_for("local", base_url="http://localhost:8000/v1").api_key is None
    assert endpoint_for("local", base_url="http://localhost:8000/v1", api_key="mine").api_key == "mine"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434/v1"),
        (":9000", "http://127.0.0.1:9000/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("[::1]:9000", "http://[::1]:9000/v1"),
        ("https://box/ollama/", "https://box/ollama/v1"),
        ("http://box:9000/v1", "http://box:9000/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert endpoint_for("ollama:smol").base_url == url


@pytest.mark.parametrize("model", [None, "", "ollama:", "deepsek:deepseek-flash", "qwen3:8b", 7])
def test_a_model_with_no_known_server_is_refused_with_the_forms_to_use(model):
    with pytest.raises(InputError, match="ollama:NAME"):
        endpoint_for(model)


@pytest.mark.parametrize(
    ("name", "value"),
    [("OPENAI_BASE_URL", "localhost:8000"), ("OPENAI_BASE_URL", "http://box:port"), ("OPENAI_API_KEY", "你的密钥")],
)
def test_an_unusable_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name):
        endpoint_for("gpt-5")
