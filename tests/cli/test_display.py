"""The notes that say why each quotation is in a prompt."""

import io

from rich.console import Console

from tests.support.talk import ask, tell
from threadkeep._cli import display, reasons
from threadkeep._recall.rank import OTHER_REASONS, REASONS


def shown(context):
    display.show_context(Console(file=(file := io.StringIO()), width=200), context, None, "zhao")
    return [line.strip() for line in file.getvalue().splitlines()]


def test_every_source_of_a_hit_has_words_and_no_words_are_for_an_unknown_reason():
    assert set(OTHER_REASONS) <= set(reasons.SOURCES).union(*reasons.MATCHES.values()) <= set(REASONS)


def test_each_quotation_has_one_note_and_the_same_words_elsewhere_have_none(memory):
    tell(memory, "old", "以后回答别用列表。", "青鸾系统定在\n六月九号上线。")
    context = ask(memory, "青鸾系统什么时候上线？", system="An example:\nuser: 以后回答别用列表。\nThe end.")
    lines = shown(context)
    notes = [line for line in lines if "  ← " in line]
    assert len(notes) == len(context.recalled)
    assert "user: 以后回答别用列表。" in lines[: lines.index("<recalled wishes>")]
    assert notes[0] == "user: 以后回答别用列表。  ← standing wish"
    assert any(note.startswith("六月九号上线。  ← match: ") for note in notes)


def test_it_says_why_nothing_was_recalled(memory):
    tell(memory, "old", "I live in Leeds.")
    assert "Why       The request needs nothing from the past." in shown(ask(memory, "Write a quicksort"))
    assert "Why       Recall is turned off." in shown(ask(memory, "Where do I live?", recall=0))
