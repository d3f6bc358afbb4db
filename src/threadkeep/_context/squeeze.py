"""Fitting a turn that is larger than its room: older steps go first, then the largest texts are clipped."""

from collections.abc import Callable

from threadkeep._context.clip import Clipper, largest
from threadkeep._context.units import Unit
from threadkeep._context.window import Size
from threadkeep._tokens import Count


def drop_steps(turn: list[Unit], room: Size) -> list[Unit]:
    """The turn without its oldest steps. The question, the newest results and the last step stay."""
    tokens, messages = sum(unit.tokens for unit in turn), sum(len(unit.items) for unit in turn)
    results = next((unit for unit in reversed(turn) if len(unit.items) > 1), None)
    kept = turn[:1]
    for unit in turn[1:]:
        if (tokens <= room.tokens and messages <= room.messages) or unit is results or unit is turn[-1]:
            kept.append(unit)
        else:
            tokens, messages = tokens - unit.tokens, messages - len(unit.items)
    return kept


def smallest(turn: list[Unit], count: Count) -> list[Unit]:
    return _capped(drop_steps(turn, Size(0, 0)), Clipper(count), 0, 0)


def clip_turn(turn: list[Unit], room: int, fits: Callable[[list[Unit]], bool], count: Count) -> list[Unit] | None:
    """The turn with its texts cut to a common size that fits, or None.

    The question keeps up to half of the room for as long as anything else can give way.
    """
    clipper = Clipper(count)
    return largest(lambda cap: _capped(turn, clipper, max(cap, room // 2), cap), fits, room) or largest(
        lambda cap: _capped(turn, clipper, cap, 0), fits, room // 2
    )


def _capped(turn: list[Unit], clipper: Clipper, question: int, steps: int) -> list[Unit]:
    return [
        unit.with_items([clipper.item(item, question if unit.asks else steps) for item in unit.items]) for unit in turn
    ]
