"""Reading the labelled texts. `README.md` beside this file describes them."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from threadkeep._recall.model.labels import FLAGS, STATEMENT_KINDS

_FOLDER = Path(__file__).parent
_HELD_OUT_ONE_IN = 25
_HAN = re.compile("[\u4e00-\u9fff]")
_OF_ONESELF = re.compile(r"(?i)i\b|my\b|we\b|我|本人")
_SUPPOSES = re.compile(r"(?i)\b(?:if|suppose|imagine|pretend|would|wish|were)\b|假[如设装]|如果|要是|就当")
_ASKING = ("task", "chat")
_ASKS_FOR_THE_PAST = ("lookup", "list")


@dataclass(frozen=True)
class Text:
    """A text with what is known of it. Its true kind is one of `kinds`, and its true need one of `needs`."""

    text: str
    kinds: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    flags: dict[str, bool] = field(default_factory=dict)
    by_user: bool | None = True
    before: str | None = None  # None if it is not known, and so may be any harmless sentence.


@dataclass(frozen=True)
class Line:
    """A text, and for a statement the requests that it bears on, one that ends it and one that does not."""

    subject: Text
    requests: tuple[Text, ...] = ()
    ending: Text | None = None
    continuation: Text | None = None

    @property
    def held_out(self) -> bool:
        return zlib.crc32(self.subject.text.encode()) % _HELD_OUT_ONE_IN == 0

    @property
    def is_chinese(self) -> bool:
        return bool(_HAN.search(self.subject.text))


def lines() -> list[Line]:
    return [*_pairs(), *_changes(), *_sentences(), *_statements(), *_requests()]


def _pairs() -> Iterator[Line]:
    for label, statement, *requests in _rows("pairs"):
        needs = [("advice",), ("advice",), _ASKS_FOR_THE_PAST]
        if label == "-":  # Of any kind of statement, and its last request may be a lookup.
            needs[1] = ("advice", *_ASKS_FOR_THE_PAST)
        asked = tuple(
            Text(text, _ASKING, need, {"private": False}) for text, need in zip(requests, needs, strict=False)
        )
        yield Line(Text(statement, STATEMENT_KINDS) if label == "-" else _labelled(label, statement), asked)


def _changes() -> Iterator[Line]:
    for label, statement, ending, continuation, request in _rows("changes"):
        subject = _labelled(label, statement)
        is_wish = subject.kinds == ("wish",)
        kinds, by_user = ("wish",) if is_wish else STATEMENT_KINDS, subject.by_user or None
        yield Line(
            subject,
            () if is_wish else (Text(request, _ASKING, ("advice", *_ASKS_FOR_THE_PAST)),),
            Text(ending, ("wish", "unwish") if is_wish else kinds, flags={"change": True}, by_user=by_user),
            Text(continuation, by_user=by_user),
        )


def _sentences() -> Iterator[Line]:
    for label, speaker, before, text in _rows("sentences"):
        kind, *flags = label.split("+")
        known = {flag: flag in flags for flag in FLAGS if flag != "change" or kind != "unwish"}
        yield Line(Text(text, (kind,), (), known, speaker == "u", "" if before == "-" else before[2:].strip()))
        if kind == "fiction" and before.startswith("u:") and _OF_ONESELF.match(text) and not _SUPPOSES.search(text):
            yield Line(Text(text, STATEMENT_KINDS))  # Only its lead-in makes it another's. Its style says nothing.


def _statements() -> Iterator[Line]:
    for label, text in _rows("statements"):
        kind, *flags = label.split("+")
        known = {"change": "change" in flags} | ({} if kind in (*STATEMENT_KINDS, "fiction") else {"private": False})
        yield Line(Text(text, (kind,), flags=known if kind != "unwish" else {}))


def _requests() -> Iterator[Line]:
    for need, text in _rows("requests"):
        needs = tuple("nothing" if each == "none" else each for each in need.split("|"))
        is_only_a_request = need != "advice" and len(re.findall(r"[.?!。？！:：\n]\s*\S", text)) == 0
        yield Line(Text(text, _ASKING if is_only_a_request else (), needs))


def _labelled(label: str, text: str) -> Text:
    kind, *flags = label.split("+")
    by_user = {"promise": False, "note": None}.get(kind, True)
    return Text(text, (kind,), (), {flag: flag in flags for flag in FLAGS}, by_user)


def _rows(folder: str) -> list[list[str]]:
    paths = sorted((_FOLDER / folder).glob("*.tsv"))
    return [line.replace("\\n", "\n").split("\t") for path in paths for line in path.read_text("utf-8").splitlines()]
