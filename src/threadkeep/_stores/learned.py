"""A learned fact's details as JSON, for a column and for a line alike."""

from dataclasses import replace
from typing import Any

from threadkeep._base import checks
from threadkeep._base.facts import KINDS, Evidence, Learned
from threadkeep._base.types import from_iso, from_micros, to_iso
from threadkeep._records import Fact
from threadkeep.errors import InputError

_FLAGS = ("private", "by_assistant", "withdrawn")


def to_json(learned: Learned) -> dict[str, Any]:
    details = {
        "sources": [
            {"id": entry, "quote": quote} | ({} if start is None else {"start": start})
            for entry, quote, start in learned.evidence
        ],
        "speaker": learned.speaker,
        "situations": list(learned.situations),
        "kind": learned.kind,
        "expires_at": None if learned.expires_at is None else to_iso(learned.expires_at),
        "replaces": list(learned.replaces),
        "context": list(learned.context),
        "about": learned.about,
    } | {name: getattr(learned, name) for name in _FLAGS}
    return {name: value for name, value in details.items() if value}


def from_json(details: Any) -> Learned:
    """Raises `InputError`."""
    sources = details.get("sources") if isinstance(details, dict) else None
    if not isinstance(sources, list) or not sources or not all(isinstance(source, dict) for source in sources):
        raise InputError("learned is not an object with a list of sources")
    situations = details.get("situations", [])
    if not isinstance(situations, list) or not all(isinstance(situation, str) for situation in situations):
        raise InputError("situations is not a list of strings")
    checks.text("".join(situations), "situations")  # Their size, at one go: a user may have thousands of facts.
    expires_at = details.get("expires_at")
    return Learned(
        evidence=tuple(
            Evidence(
                checks.number(source.get("id"), "a source's id", 1),
                checks.text(source.get("quote"), "quote"),
                checks.optional_number(source.get("start"), "start"),
            )
            for source in sources
        ),
        speaker=checks.optional_identifier(details.get("speaker"), "speaker"),
        situations=tuple(situations),
        kind=details["kind"] if details.get("kind") in KINDS else None,
        expires_at=None if expires_at is None else from_iso(expires_at),
        replaces=_ids(details, "replaces"),
        context=_ids(details, "context"),
        about=checks.optional_identifier(details.get("about"), "about"),
        **{name: details.get(name) is True for name in _FLAGS},
    )


def _ids(details: dict[str, Any], name: str) -> tuple[int, ...]:
    """Version 2 has one id in place of a list."""
    found = details.get(name) or []
    return tuple(checks.number(each, name) for each in (found if isinstance(found, list) else [found]))


def with_details(fact: Fact, learned: Learned | None) -> Fact:
    """`fact`, with the fields that show how it was learned."""
    if learned is None:
        return fact
    return replace(
        fact,
        sources=[each.entry for each in learned.evidence],
        quote=learned.evidence[0].quote,
        speaker=learned.speaker,
        expires_at=None if learned.expires_at is None else from_micros(learned.expires_at),
        kind=learned.kind,
        about=learned.about,
        private=learned.private,
        by_assistant=learned.by_assistant,
    )
