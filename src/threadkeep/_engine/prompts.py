"""Building a session's prompt: the reads that the pure builder needs."""

from dataclasses import dataclass, field
from datetime import datetime

from threadkeep._context.build import Prompt, build, report
from threadkeep._context.request import History, Need, Request
from threadkeep._context.units import Unit, group
from threadkeep._context.window import Size
from threadkeep._engine.cache import Cache
from threadkeep._engine.recall import Asking, Recaller
from threadkeep._engine.tail import Tail
from threadkeep._log import END, Address, Head, Row, from_micros
from threadkeep._recall.quote import NOTHING, Quotation
from threadkeep._records import Context
from threadkeep._stores.store import Store

_CACHE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Turn:
    """The options of one `context` call that the builder does not see."""

    question: str | None = None
    now: datetime | None = None
    session_only: bool = False
    max_hits: int = END
    preview: bool = field(default=False, compare=False)


class Prompts:
    def __init__(self, store: Store, recaller: Recaller) -> None:
        self._store, self._recaller = store, recaller
        self._tails = Cache(Tail, _CACHE_BYTES)

    def forget(self) -> None:
        self._tails.clear()

    def context(self, address: Address, request: Request, turn: Turn) -> Context:
        degraded: list[str] = []
        head, prompt = self._build(address, request, turn, degraded)
        return report(prompt, request, head, degraded)

    def _build(self, address: Address, request: Request, turn: Turn, degraded: list[str]) -> tuple[Head, Prompt]:
        with self._store.reading(address) as reader:
            head = reader.head
        asked = []
        if turn.question is not None:
            message = {"role": "user", "content": turn.question}
            asked = [Row(message, 0, id=END, offset=head.tokens, position=head.messages)]
        times: dict[int, int] = {}

        def grouped(rows: list[Row]) -> list[Unit]:
            times.update((row.id, row.at) for row in rows if row.message["role"] == "user")
            return group(rows + asked, request.provider, request.count, tools=bool(request.tools))

        def recall(need: Need) -> Quotation:
            if not head.newest or need.tokens <= 0:
                return NOTHING
            question = need.window[-1].id
            now = turn.now or (from_micros(times[question]) if question in times else datetime.now()).astimezone()
            key = (question, need.window[0].id, len(need.window), need.tokens, turn)
            if need.first_step == END or tail.recalled[0] != key:
                asking = Asking(now, turn.session_only, turn.max_hits)
                tail.recalled = (key, self._recaller.recall(head, need, asking))
            quotation: Quotation = tail.recalled[1]
            return quotation

        with self._tails.holding(address, (head.epoch, head.session)) as tail:
            with self._store.reading_on(head) as reader:
                tail.catch_up(reader)
                units = tail.units(reader, Size(request.budget, request.max_messages), grouped)
            degraded += [f"Entry {entry} is damaged and was left out." for entry in tail.damaged]
            elsewhere = bool(head.elsewhere) and not turn.session_only
            history = History(units, tail.instructions, tail.summaries, tail.facts, elsewhere, recall, lambda _: ())
            return head, build(request, history)
