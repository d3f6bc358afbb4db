"""Imports of optional parts, which fail with the command that installs them."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadkeep.errors import MissingExtraError


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Wrap the imports that `extra` provides."""
    try:
        yield
    except MissingExtraError:
        raise
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs the module {error.name!r}. Install it with: pip install "threadkeep[{extra}]"'
        ) from error
