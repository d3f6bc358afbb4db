"""A user's earlier sessions, and questions asked after them."""

from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from tests.support.messages import assistant, user

NOW = datetime(2025, 6, 18, 12, tzinfo=UTC)  # A Wednesday.


class Past:
    def __init__(self, memory):
        self.memory, self.today, self._numbers = memory, memory.session("today", user="u"), count()

    def talk(self, days_ago, *messages):
        """A new session. Plain texts are the user's and the assistant's in turn."""
        made = [(user, assistant)[n % 2](each) if isinstance(each, str) else each for n, each in enumerate(messages)]
        self.memory.session(f"s{next(self._numbers)}", user="u").add(made, at=NOW - timedelta(days_ago))

    def context(self, question, **options):
        return self.today.context(question, **{"budget": 2000, "now": NOW} | options)

    def recalled(self, question, **options):
        """Texts, the best first."""
        return [hit.text for hit in sorted(self.context(question, **options).recalled, key=lambda hit: -hit.score)]

    def search(self, query, **options):
        return self.memory.search(query, user="u", **{"now": NOW} | options)


@pytest.fixture
def past(memory):
    return Past(memory)
