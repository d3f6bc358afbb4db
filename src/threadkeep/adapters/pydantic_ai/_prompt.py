"""One model request: the run's history is stored, and the request is given the budgeted prompt."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from pydantic_ai.messages import InstructionPart, ModelMessage
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.profiles import DEFAULT_PROMPTED_OUTPUT_TEMPLATE

from threadkeep._base.identity import fingerprint
from threadkeep._base.tokens import Count, message_tokens
from threadkeep._base.types import Row
from threadkeep._codecs.fields import Record
from threadkeep._codecs.protocol import SourcedPrompt
from threadkeep._codecs.pydantic_ai.codec import encode, joined
from threadkeep._context.options import PromptOptions
from threadkeep._context.providers import PORTABLE, PROVIDERS, Provider
from threadkeep._engine.history_sync.align import kind_of
from threadkeep._engine.history_sync.side_requests import has_reply
from threadkeep._engine.history_sync.sync import sync_of
from threadkeep._engine.session_log import SessionLog
from threadkeep._internal import log_of
from threadkeep._memory import Memory
from threadkeep.adapters._settings import PromptSettings, function_schema
from threadkeep.adapters.pydantic_ai._carried import Layout, Said, carried_tokens
from threadkeep.adapters.pydantic_ai._convert import Dumped, loadable

_RESERVE_STEPS = 16  # The reserve grows in steps of the budget, since a shorter window may carry less.


class Recorder:
    """Keeps a session in step with one run's history."""

    def __init__(self, log: SessionLog) -> None:
        self.log = log.for_turn()
        self._stored: list[bytes] = []
        self._sync = sync_of(log.core)

    def store(self, rows: Sequence[Row], *, resumes: bool = False) -> None:
        """A history that has only grown is appended, so what others have written meanwhile stays.

        With `resumes`, a reply to `rows` is under way, so they are no new question even if they hold no reply.
        """
        sent = [fingerprint(row.message) for row in self.log.as_stored(rows)]
        if self._stored and sent[: len(self._stored)] == self._stored:
            self.log.append(rows[len(self._stored) :])
        elif rows:
            is_new = not (resumes or has_reply([row.message for row in rows]))
            with self._sync.syncing(self.log, rows, fingerprints=sent, partial=is_new, may_be_unrelated=True):
                pass
        self._stored = sent


def budgeted(
    request: ModelRequestContext, history: list[ModelMessage], recorder: Recorder, settings: PromptSettings
) -> ModelRequestContext:
    """Store the run's history, and give a copy of the request with the prompt in place of its messages."""
    given = Dumped(request.messages)
    room = settings.budget // 2
    whole = given if list(request.messages) == history else Dumped(history)
    stored = _ready_to_store(whole.rows, room, recorder.log.count)
    recorder.store(stored, resumes=request.messages[-1].kind == "response" or len(stored) < len(whole.rows))
    if layout := Layout.of(given.records, stored, recorder.log):
        return _from_log(recorder.log, request, given, layout, settings)
    # The log must not bring back what another capability has withheld from this request.
    with Memory(":memory:", tokenizer=recorder.log.count) as scratch:
        alone, rows = log_of(scratch.session("request")), _ready_to_store(given.rows, room, recorder.log.count)
        alone.append([replace(row, id=0) for row in recorder.log.as_stored(rows)])
        layout = Layout.of(given.records, rows, recorder.log)
        assert layout is not None
        return _from_log(alone, request, given, layout, settings)


def _ready_to_store(rows: list[Row], room: int, count: Count) -> list[Row]:
    """The rows to store before this request. The rest are carried, and stored later.

    A response that the provider has paused must be the last thing sent. And in the log, the feedback on a rejected
    answer would count as a new question, so what was recalled for the real one would go.
    """
    is_paused = bool(rows) and rows[-1].original.get("state") == "suspended"
    end = len(rows) - 1 if is_paused else len(rows)
    while end > 2:
        answer, feedback = rows[end - 2 : end]
        is_retry = kind_of(answer.message) == "assistant" and kind_of(feedback.message) == "user"
        if not is_retry or feedback.searchable:
            break
        if (room := room - message_tokens(answer.message, count) - message_tokens(feedback.message, count)) < 0:
            break
        end -= 2
    return rows[:end]


def _from_log(
    log: SessionLog, request: ModelRequestContext, given: Dumped, layout: Layout, settings: PromptSettings
) -> ModelRequestContext:
    parameters = request.model_request_parameters
    instructions = parameters.instruction_parts or []
    texts = [*(piece["parts"][0]["content"] for piece in layout.opening), *(part.content for part in instructions)]
    options = settings.options("\n\n".join(filter(None, texts)), _schemas(parameters), log.count)
    is_claude = options.provider is PORTABLE and request.model.system == "anthropic"
    provider = _rules(PROVIDERS["anthropic"] if is_claude else options.provider)
    prompt, paired, lasting = _fitted(log, replace(options, provider=provider, format="pydantic-ai"), layout)

    def source(row: Row) -> Row:
        return paired[row.id].row if row.id in paired else loadable(row)

    prompt = prompt._replace(messages=[sent._replace(sources=[*map(source, sent.sources)]) for sent in prompt.messages])
    encoded = encode(prompt, log.count, {entry: said.before for entry, said in paired.items()})
    records = [*layout.opening, *lasting, *encoded["messages"], *layout.ending]
    if given.records[-1]["kind"] == "request":  # It may have instructions alone.
        records.append(given.records[-1] | {"parts": []})
    if added := encoded["instructions"].removeprefix(options.system).strip():
        parameters = replace(parameters, instruction_parts=[*instructions, InstructionPart(added, dynamic=True)])
    if len(paired) < len(layout.said) or any(sent.clipped for sent in prompt.messages):
        parameters = _with_found_tools(parameters)
    return replace(request, messages=[*map(given.load, joined(records))], model_request_parameters=parameters)


def _with_found_tools(parameters: ModelRequestParameters) -> ModelRequestParameters:
    """pydantic-ai hides a deferred tool again once the search that found it is not sent, so it is declared outright."""
    found = parameters.revealed_tool_names
    tools = [replace(tool, defer_loading=False) if tool.name in found else tool for tool in parameters.function_tools]
    return replace(parameters, function_tools=tools)


def _fitted(
    log: SessionLog, options: PromptOptions, layout: Layout
) -> tuple[SourcedPrompt, dict[int, Said], list[Record]]:
    """The prompt that leaves room for what is carried, which depends in turn on the prompt's window."""
    reserve = carried_tokens(layout.ending, options.count)
    while True:
        prompt = log.sourced_prompt(replace(options, budget=max(options.budget - reserve, 0)))
        paired, lasting = layout.place(prompt)
        ahead = [piece for entry in sorted(paired) for piece in paired[entry].before]
        needed = carried_tokens([*lasting, *ahead, *layout.ending], options.count)
        if prompt.context.tokens + needed <= options.budget or needed <= reserve:
            return prompt, paired, lasting
        reserve = min(needed, reserve + max(options.budget // _RESERVE_STEPS, 1))


@cache  # Rows remember their items under the provider's identity.
def _rules(provider: Provider) -> Provider:
    """pydantic-ai's model spells the request, so thinking and media go to it as they came, and are counted."""
    return replace(
        provider,
        reasoning=provider.reasoning if provider.bound_thinking else "always",
        reasoning_field=None,
        system=True,
        names="none",
        unknown_fields=True,
        signed_calls=False,
        image_links=True,
        result_media=True,
    )


def _schemas(parameters: ModelRequestParameters) -> list[Record]:
    """What the request declares to the model: tools, and the output's schema."""
    revealed = parameters.revealed_tool_names
    tools = [tool for tool in parameters.function_tools if not tool.defer_loading or tool.name in revealed]
    schemas = [
        function_schema(tool.name, tool.description, tool.parameters_json_schema)
        for tool in [*tools, *parameters.output_tools]
    ]
    if (output := parameters.output_object) and not parameters.output_tools:
        template = parameters.prompted_output_template or DEFAULT_PROMPTED_OUTPUT_TEMPLATE
        schemas.append(
            function_schema(output.name or "output", f"{template}{output.description or ''}", output.json_schema)
        )
    return schemas
