"""What the REST routes accept. The names are those of the Python calls."""

from datetime import datetime
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StrictStr,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from threadkeep._base import checks
from threadkeep._base.facts import LONGEST_FACT
from threadkeep._base.filters import MOST_KEYS, MOST_SHARED, MOST_VALUES
from threadkeep._context.providers import PROVIDERS
from threadkeep._server.grants import LONGEST_SECONDS
from threadkeep._server.rest.message_schemas import MESSAGES, NON_EMPTY, an_object

LARGEST_PAGE = 1000

_NARROWING = ("space", "speaker", "where", "keep_facts")


def _iso_time(value: object) -> datetime:
    """Pydantic alone would read a number as a time too, guessing between seconds and milliseconds."""
    try:
        moment = datetime.fromisoformat(value.upper()) if isinstance(value, str) else None
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError(
            f"{checks.short_repr(value)} is not like 2026-03-05T09:00:00+08:00, where a query has %2B for +"
        )
    checks.moment(moment, "The time")
    return moment


def _whole_number(value: object) -> object:
    """JSON has one kind of number, so 5.0 is an integer. `true` and "5" are not."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _list_zones(schema: dict[str, Any]) -> None:
    schema["enum"] = sorted(available_timezones())


def _only_fields(*required: str, optional: tuple[str, ...] = ()) -> dict[str, Any]:
    return {"required": list(required), "propertyNames": {"enum": [*required, *optional]}}


Name = Annotated[str, Field(min_length=1)]
Format = Literal["chat", "anthropic", "responses"]
Count = Annotated[StrictInt, Field(ge=0), BeforeValidator(_whole_number)]
Moment = Annotated[
    datetime,
    BeforeValidator(_iso_time),
    WithJsonSchema({"type": "string", "format": "date-time", "not": {"pattern": "^(00|99)"}}),
]
ZoneName = Annotated[str, Field(json_schema_extra=_list_zones)]
Zone = Annotated[ZoneName | None, Field(description="The user's IANA time zone, in place of the server's.")]
Absent = SkipJsonSchema[None]  # A field may be left out, but the schema does not offer null for it.
User = Annotated[Name | None, Field(description="With no user, the session is anonymous.")]
QueryUser = Annotated[Name | Absent, Field(description="With no user, anonymous sessions only.")]
Space = Annotated[Name | None, Field(description="One character, app or project of the user's.")]
QuerySpace = Annotated[Name | Absent, Field(description="One character, app or project of the user's.")]
_Value = StrictStr | StrictBool | StrictInt | Annotated[float, Field(strict=True, allow_inf_nan=False)]
Where = Annotated[
    dict[str, _Value | Annotated[list[_Value], Field(max_length=MOST_VALUES)]],
    Field(max_length=MOST_KEYS, description="Only messages whose metadata has these values. A list means any of them."),
]
Shared = Annotated[list[Name], Field(max_length=MOST_SHARED, description="Other users who are read too.")]
Temporary = Annotated[StrictBool, Field(description="The chat reads no memory, and is held by this process alone.")]
PageSize = Annotated[int, Field(ge=1, le=LARGEST_PAGE)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class UsersQuery(_Request):
    contains: str = Field("", description="Only those with this text in their id, in either case.")
    offset: int = Field(0, ge=0)
    limit: PageSize = 100


class SessionsQuery(UsersQuery):
    contains: str = Field("", description="Only those with this text in their id, title or space, in either case.")
    user: QueryUser = None
    space: QuerySpace = None
    session: Name | Absent = Field(None, description="Only the session with this id.")


class MessagesQuery(_Request):
    session: Name
    user: QueryUser = None
    space: QuerySpace = None
    after: Annotated[int, Field(ge=0)] | Absent = Field(None, description="Page forwards from this entry id, or 0.")
    before: Annotated[int, Field(ge=0)] | Absent = Field(None, description="Page backwards from this entry id.")
    limit: PageSize = 100
    superseded: bool = Field(False, description="Also the entries that an edit or a regeneration passed over.")
    readable: bool = Field(False, description="Also give each message in a form for people to read.")


class SpacesQuery(_Request):
    user: Name


class FactsQuery(_Request):
    user: Name
    space: QuerySpace = None
    superseded: bool = Field(False, description="Also the facts that newer ones have replaced.")
    query: str | Absent = Field(None, description="Only those that match this, the best first.")
    limit: Annotated[int, Field(ge=1)] | Absent = Field(None, description="At most this many.")


class ProfileQuery(_Request):
    user: Name
    space: QuerySpace = None
    offset: int = Field(0, ge=0, description="Among the statements.")
    limit: PageSize = 100


class ExportQuery(_Request):
    user: QueryUser = None
    space: QuerySpace = None
    session: Name | Absent = None
    format: Literal["jsonl", "finetune", "markdown"] = "jsonl"
    after: Moment | Absent = None
    before: Moment | Absent = None


class AddRequest(_Request):
    model_config = ConfigDict(json_schema_extra=MESSAGES)

    session: Name
    user: User = None
    space: Space = None
    messages: list[dict[str, Any]]  # Plain dicts keep them exactly as given.
    format: Format = "chat"
    at: Moment | None = Field(None, description="When they were said; by default now.")
    key: Name | None = Field(None, description="Makes a retry safe: the same key and messages add nothing.")
    metadata: dict[str, Any] | None = None
    searchable: StrictBool = True
    pinned: StrictBool = Field(False, description="Keep them in every prompt of this session.")
    temporary: Temporary = False
    context: dict[str, Any] | None = Field(None, description="The answer of `/api/context`, to keep a record of.")
    usage: dict[str, Any] | None = Field(None, description="The provider's, for that record.")


class ContextRequest(_Request):
    session: Name
    user: User = None
    space: Space = None
    question: str | None = Field(None, description="A user turn to show and not store.")
    budget: Count | None = Field(None, description="The most tokens for the prompt; by default the server's.")
    system: str | None = None
    tools: list[dict[str, Any]] | None = Field(None, description="Tool schemas, so that they are counted.")
    max_messages: Annotated[StrictInt, Field(ge=1), BeforeValidator(_whole_number)] | None = None
    recall: Count | None = Field(None, description="The most tokens for recall; 0 turns it off.")
    profile: Count | None = Field(None, description="The most tokens for the standing picture of facts.")
    temporary: Temporary = False
    now: Moment | None = Field(None, description='What "yesterday" is relative to, and in which time zone.')
    timezone: Zone = None
    provider: Annotated[str, WithJsonSchema({"type": "string", "enum": list(PROVIDERS)})] | None = None
    max_hits: Count | None = None
    session_only: StrictBool = False
    preview: StrictBool = Field(False, description="Start no summary and change nothing.")
    format: Format = Field("chat", description="That of `tools`, and of `request` in the answer.")
    where: Where | None = None
    shared: Shared | None = None


class ExplainRequest(ContextRequest):
    """A request for a prompt, which is always a preview, and a message to account for."""

    message: Count = Field(description="The id of an entry in any of the user's sessions.")


class SearchRequest(_Request):
    """Name a user, a session or both."""

    model_config = ConfigDict(
        json_schema_extra={"anyOf": [an_object({"user": NON_EMPTY}), an_object({"session": NON_EMPTY})]}
    )

    query: str
    user: User = None
    space: Space = None
    session: Name | None = None
    limit: Annotated[StrictInt, Field(ge=1, le=LARGEST_PAGE), BeforeValidator(_whole_number)] = 5
    now: Moment | None = None
    timezone: Zone = None
    after: Moment | None = None
    before: Moment | None = None
    where: Where | None = None
    shared: Shared | None = None
    snippets: StrictBool = Field(False, description="Also give the part of each hit that matches, marked.")


class RememberRequest(_Request):
    model_config = ConfigDict(
        json_schema_extra={"not": an_object({"replaces": {"type": "integer"}, "corrects": {"type": "integer"}})}
    )

    user: Name
    space: Space = None
    text: Annotated[str, WithJsonSchema({**NON_EMPTY, "maxLength": LONGEST_FACT, "pattern": r"[^\s\x1c-\x1f\x85]"})]
    key: Name | None = Field(None, description="A new fact supersedes the one with the same key.")
    replaces: Count | None = Field(
        None, description="An edit: the user's fact with this id is erased. If there is none, nothing changes."
    )
    corrects: Count | None = Field(None, description="The user's entry with this id is dismissed.")
    quote: str | None = Field(None, description="With `corrects`: only these words of it.")

    @model_validator(mode="after")
    def _takes_the_place_of_one_thing(self) -> "RememberRequest":
        if self.replaces is not None and self.corrects is not None:
            raise ValueError("replaces and corrects do not go together. Pass one of them")
        return self


class UserRequest(_Request):
    user: Name


class DismissRequest(UserRequest):
    """Name a message or a fact."""

    model_config = ConfigDict(
        json_schema_extra={
            "anyOf": [
                _only_fields("user", "message", optional=("text", "space", "undo")),
                _only_fields("user", "fact", optional=("space", "undo")),
            ]
        }
    )

    space: Space = None
    message: Count | Absent = Field(None, description="An entry's id.")
    text: str | Absent = Field(None, description="The words in it to dismiss; by default all.")
    fact: Count | Absent = Field(None, description="A learned fact's id.")
    undo: StrictBool = Field(False, description="Put it back.")


class SpendingQuery(_Request):
    user: Name | Absent = Field(None, description="With no user, the whole store.")


class TurnQuery(_Request):
    session: Name
    user: QueryUser = None
    space: QuerySpace = None
    message: Annotated[int, Field(ge=0)] = Field(description="The id of a reply.")


class ForgetRequest(_Request):
    """What to erase. Leave out the fields that do not apply: a null is refused, because it would widen the scope."""

    model_config = ConfigDict(
        json_schema_extra={
            "anyOf": [
                _only_fields("user", optional=("session", "message", "space", "keep_facts")),
                _only_fields("user", optional=("session", "before", *_NARROWING)),
                _only_fields("session", optional=("message", "space", "keep_facts")),
                _only_fields("session", optional=("before", *_NARROWING)),
                _only_fields("user", "fact", optional=("space", "keep_facts")),
                _only_fields("everyone", "before", optional=_NARROWING),
            ]
        }
    )

    user: Name | Absent = Field(None, description="All of this user, unless another field narrows it.")
    session: Name | Absent = Field(None, description="One session: the user's, or with no user the anonymous one.")
    message: Count | Absent = Field(None, description="One entry, by its id.")
    fact: Count | Absent = Field(None, description="One of the user's facts, by its id.")
    before: Moment | Absent = Field(None, description="Only what is older than this.")
    everyone: Annotated[StrictBool, WithJsonSchema({"type": "boolean", "const": True})] | Absent = Field(
        None, description="With `before` alone: every user and every anonymous session."
    )
    space: Name | Absent = Field(None, description="Only what is in this space.")
    speaker: Name | Absent = Field(None, description="Only the messages with this `name`.")
    where: Annotated[Where, Field(min_length=1)] | Absent = None
    keep_facts: StrictBool = Field(False, description="Spare the facts from `remember`.")

    @model_validator(mode="after")
    def _nothing_is_blank(self) -> "ForgetRequest":
        if not (named := self.model_fields_set - {"keep_facts"}):  # A scoped token would supply its whole user.
            raise ValueError("Nothing is named. Pass user or session, or everyone with before")
        for name in sorted(named):
            if (value := getattr(self, name)) is None or value is False:
                raise ValueError(f"{name} is {'null' if value is None else 'false'}. Give it a value, or leave it out")
        return self


class TokenRequest(_Request):
    user: Name
    space: Name | None = Field(None, description="It sees this space and what is in none, and changes only this one.")
    shared: Shared = Field([], description="Other users whom it may read, outside their spaces.")
    read_only: StrictBool = False
    expires_in: Annotated[StrictInt, Field(ge=1, le=LONGEST_SECONDS), BeforeValidator(_whole_number)] = Field(
        3600, description="In seconds."
    )
