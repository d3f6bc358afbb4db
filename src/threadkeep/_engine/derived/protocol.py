"""What every kind of derived data does when the log changes."""

from collections.abc import Callable, Sequence

from threadkeep._base.types import Address
from threadkeep._stores.sql.writer import Writer


class DerivedData:
    """One kind of data that is made from the log. A kind overrides the calls that concern it.

    To add a kind: write a subclass, add its tables to `_stores/sql/schema.py`, and list it in `Core.derived`.
    """

    name = "derived data"

    def written(self, writer: Writer) -> None:
        """Called after each transaction has committed, to bring the owner's data up to date or to queue that."""

    def erase(self, writer: Writer, ids: Sequence[int]) -> None:
        """Called inside the transaction that erases, supersedes or moves entries, to remove what came from them."""

    def erased(self, address: Address, *, moved: bool) -> None:
        """Called after such a transaction has committed. With `moved`, a session has come to this owner."""

    def rebuild_steps(self, owners: Sequence[Address]) -> int:
        """How many steps `rebuild` will report."""
        return 0

    def rebuild(self, owners: Sequence[Address], advanced: Callable[[int], None]) -> None:
        """Make it all again from the log, and tell `advanced` of the steps as they are done."""

    def check(self, address: Address) -> str | None:
        """Compare an owner's data with the log and repair it. Returns what was repaired, if anything was."""
        return None

    def problems(self, address: Address) -> list[str]:
        """What a prompt of this session should report as `degraded`."""
        return []

    def flush(self) -> list[Exception]:
        """Finish the background work. Returns the failures that left some of it due."""
        return []

    def forgotten(self, address: Address | None) -> None:
        """Called after `forget`, to drop any state about the address's owner, or with no address about anyone."""

    def close(self) -> None:
        """Stop the background work, before the store closes."""
