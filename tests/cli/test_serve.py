import pytest
from click.testing import CliRunner

from threadkeep._cli import cli


@pytest.mark.parametrize(
    ("flags", "budget"),
    [([], 8000), (["--client", "claude-code"], 100_000), (["--client", "codex", "--budget", "500"], 500)],
)
def test_a_coding_agent_gets_a_budget_that_holds_its_own_instructions(monkeypatch, flags, budget):
    served = []
    monkeypatch.setattr("threadkeep._server.serve.run", lambda _, settings, **__: served.append(settings.budget))
    CliRunner().invoke(cli, ["serve", "--store", ":memory:", *flags], catch_exceptions=False)
    assert served == [budget]
