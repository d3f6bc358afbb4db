"""What one recall worked with, kept for a caller who asks why a message was left out."""

from collections.abc import Collection
from dataclasses import dataclass

from threadkeep._recall.choose import Chooser
from threadkeep._recall.request import Request


@dataclass(eq=False)
class Trace:
    """Recall fills it in as far as it gets.

    Attributes:
        request: None if recall did not run.
        repeats: The digests of the texts that the window has.
        chooser: None if nothing was ranked.
    """

    request: Request | None = None
    repeats: Collection[int] = ()
    chooser: Chooser | None = None
