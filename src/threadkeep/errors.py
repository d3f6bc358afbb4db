"""The errors that threadkeep raises. Each message names the bad value and the next step."""


class ThreadkeepError(Exception):
    """Base of every error that threadkeep raises."""


class InputError(ThreadkeepError, ValueError):
    """An argument, a message or a file cannot be used. Nothing from it was stored."""


class BudgetError(ThreadkeepError, ValueError):
    """The smallest legal prompt takes `needed` tokens, which is more than `budget`."""

    def __init__(self, needed: int, budget: int) -> None:
        super().__init__(needed, budget)
        self.needed = needed
        self.budget = budget

    def __str__(self) -> str:
        return (
            f"The smallest legal prompt takes {self.needed} tokens, but the budget is {self.budget}. "
            "Raise the budget, or shorten the system text or the tool schemas."
        )


class StoreError(ThreadkeepError):
    """The store or a vector index cannot be opened, read or written."""


class ModelError(ThreadkeepError):
    """A chat or embedding model failed, or is not the one that the store was built with."""


class MissingExtraError(ThreadkeepError, ImportError):
    """An optional part is not installed. The message gives the install command."""
