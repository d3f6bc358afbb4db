"""threadkeep keeps every message of a conversation and builds the best prompt that fits."""

from importlib import import_module
from typing import TYPE_CHECKING

from threadkeep.errors import BudgetError, InputError, MissingExtraError, ModelError, StoreError, ThreadkeepError

if TYPE_CHECKING:
    from threadkeep._agent.agent import Agent
    from threadkeep._async import AsyncMemory, AsyncSession
    from threadkeep._engine.facts.profile import Profile
    from threadkeep._memory import Memory
    from threadkeep._models.embeddings.settings import Embedder
    from threadkeep._models.extractor import Extractor
    from threadkeep._models.summarizer import Summarizer
    from threadkeep._records import Context, Entry, Fact, Hit, SessionInfo, Spending
    from threadkeep._session import Session
    from threadkeep._tools.memory import MemoryTools
    from threadkeep._transfer.reports import ExportReport, ImportReport

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "AsyncMemory",
    "AsyncSession",
    "BudgetError",
    "Context",
    "Embedder",
    "Entry",
    "ExportReport",
    "Extractor",
    "Fact",
    "Hit",
    "ImportReport",
    "InputError",
    "Memory",
    "MemoryTools",
    "MissingExtraError",
    "ModelError",
    "Profile",
    "Session",
    "SessionInfo",
    "Spending",
    "StoreError",
    "Summarizer",
    "ThreadkeepError",
]

# Each is imported when it is first used, so that a program pays only for the parts that it needs.
_MODULES = {
    "Agent": "_agent.agent",
    "AsyncMemory": "_async",
    "AsyncSession": "_async",
    "ExportReport": "_transfer.reports",
    "ImportReport": "_transfer.reports",
    "Memory": "_memory",
    "Embedder": "_models.embeddings.settings",
    "Extractor": "_models.extractor",
    "Summarizer": "_models.summarizer",
    "Context": "_records",
    "Entry": "_records",
    "Fact": "_records",
    "Hit": "_records",
    "SessionInfo": "_records",
    "Spending": "_records",
    "Profile": "_engine.facts.profile",
    "Session": "_session",
    "MemoryTools": "_tools.memory",
}

if not TYPE_CHECKING:  # A type checker would take any name for an export.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'threadkeep' has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(f"threadkeep.{_MODULES[name]}"), name))

    def __dir__() -> list[str]:
        return __all__
