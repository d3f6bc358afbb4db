import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from threadkeep import Memory

os.environ |= {
    "ANONYMIZED_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "OLLAMA_NO_CLOUD": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
for name in [
    name
    for name in os.environ
    if name.startswith(("THREADKEEP_", "ANTHROPIC_", "OPENAI_API", "OPENAI_BASE", "MODEL_NAME"))
]:
    del os.environ[name]

# Most properties draw one seed, which shrinking spends minutes on and cannot make simpler.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.explicit, Phase.generate],
    report_multiple_bugs=False,
)
settings.load_profile("seeded")

_PLUGINS = [
    "services",
    "scripted",
    "anthropic",
    "indexes",
    "locks",
    "ollama",
    "passed",
    "past",
    "postgres",
    "responses",
    "stores",
    "transfers",
]
pytest_plugins = [f"tests.support.{name}" for name in _PLUGINS]


@pytest.fixture
def memory():
    with Memory(":memory:") as opened:
        yield opened


@pytest.fixture
def chat(memory):
    return memory.session("monday", user="zhao")
