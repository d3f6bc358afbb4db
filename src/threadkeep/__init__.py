"""threadkeep keeps every message of a conversation and builds the best prompt that fits."""

from threadkeep._agent.agent import Agent
from threadkeep._async import AsyncMemory, AsyncSession
from threadkeep._formats.reports import ExportReport, ImportReport
from threadkeep._memory import Memory
from threadkeep._models.embedder import Embedder
from threadkeep._models.summarizer import Summarizer
from threadkeep._records import Context, Entry, Fact, Hit, SessionInfo
from threadkeep._session import Session
from threadkeep._tools.memory import MemoryTools
from threadkeep.errors import BudgetError, InputError, MissingExtraError, ModelError, StoreError, ThreadkeepError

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
    "Fact",
    "Hit",
    "ImportReport",
    "InputError",
    "Memory",
    "MemoryTools",
    "MissingExtraError",
    "ModelError",
    "Session",
    "SessionInfo",
    "StoreError",
    "Summarizer",
    "ThreadkeepError",
]
