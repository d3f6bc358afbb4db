"""Records as a person reads them on a terminal. All stored text passes through `printable`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, tzinfo

import click
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

from threadkeep._base.json import to_json
from threadkeep._base.messages import Message, searchable_text, speaker
from threadkeep._cli.reasons import why_recalled
from threadkeep._cli.terminal import one_line, printable, spell_out_unencodable
from threadkeep._facts.picture import HEADINGS, grouped
from threadkeep._recall.quote import quoted, source_label
from threadkeep._records import Context, Entry, Fact, Hit, SessionInfo

_ROLE_STYLES = {"user": "green", "assistant": "blue", "tool": "magenta"}
_STRONG_SHARE = 0.5  # A quote stands out if it scores at least this share of the best one.
_FEW_QUOTES = 5  # Among more, the best is hard to spot, so the account repeats it.


def console() -> Console:
    """Standard output, where a string is never markup and a character it cannot encode is spelled out."""
    spell_out_unencodable()
    return Console(markup=False, emoji=False, highlight=False)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], object]]:
    """A bar on standard error, if that is a terminal. Gives the function to call with the steps done and in all."""
    stderr = Console(stderr=True)
    with Progress(console=stderr, disable=not stderr.is_terminal, redirect_stdout=False) as shown:
        task = shown.add_task(label, total=None)
        yield lambda done, total: shown.update(task, completed=done, total=total)


def print_json(value: object, *, err: bool = False) -> None:
    # As bytes, because JSON is UTF-8 whatever the terminal's encoding.
    click.echo(to_json(value, indent=2), err=err)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spent(usage: Mapping[str, int], job: str) -> str:
    """What `Memory.usage` counts for the `job` "summary" or "extractor"."""
    return (
        f"{job.capitalize()} calls in this run: {usage[f'{job}_calls']:,} ({usage[f'{job}_failures']:,} failed), "
        f"{usage[f'{job}_input_tokens']:,} tokens in, {usage[f'{job}_output_tokens']:,} out"
    )


def grid() -> Table:
    """Rows of a label and a text that wraps beside it."""
    return Table.grid(Column(no_wrap=True, style="bold"), Column(overflow="fold"), padding=(0, 2))


def show_context(console: Console, context: Context, zone: tzinfo | None, user: str | None) -> None:
    """The prompt as it would be sent, with a note on each quotation, and then an account of what went into it."""
    texts = [Text(printable(_body(message))) for message in context.messages]
    roles = [message["role"] for message in context.messages]
    arrow = "<-" if console.options.ascii_only else "←"
    if wishes := [hit for hit in context.recalled if "standing_wish" in hit.reasons]:
        texts[0] = _with_notes(texts[0], "<recalled wishes>", wishes, arrow, user)
    if quotes := [hit for hit in context.recalled if "standing_wish" not in hit.reasons]:
        question = max(place for place, role in enumerate(roles) if role == "user")
        texts[question] = _with_notes(texts[question], "<recalled>", quotes, arrow, user)
    prompt = grid()
    for role, text in zip(roles, texts, strict=True):
        prompt.add_row(Text(role, _ROLE_STYLES.get(role, "yellow")), text)
    console.rule(f"The prompt (notes after {arrow} are not sent)" if context.recalled else "The prompt", style="dim")
    console.print(prompt)
    console.rule(style="dim")
    console.print(_account(context, zone, user))


def show_hits(console: Console, hits: Sequence[Hit], user: str | None) -> None:
    """Each hit's time is in the zone to show it in already."""
    if not hits:
        console.print("Nothing matches.")
        return
    table = _table(_number("Score"), _words("Date, session", 16), _words("Speaker", 12), _words("Message"))
    for hit in hits:
        source = Text.assemble(hit.at.date().isoformat(), "\n", (one_line(hit.session), "dim"))
        if label := _shared_by(hit, user):
            source.append("\n" + one_line(label.strip()), "cyan")
        table.add_row(f"{hit.score:.2f}", source, Text(one_line(hit.speaker)), Text(printable(hit.text)))
    console.print(table)


def show_sessions(console: Console, infos: Sequence[SessionInfo], zone: tzinfo, current: str | None = None) -> None:
    """A table of sessions, with a star beside the one whose id is `current`."""
    if not infos:
        console.print("No sessions yet.")
        return
    table = _table(_words("Session"), _number("Messages"), _number("Tokens"), Column("Updated", no_wrap=True))
    if has_spaces := any(info.space for info in infos):
        table.add_column("Space", overflow="fold")
    for info in infos:
        star = "* " if info.id == current else "  "
        mark = "" if current is None else star
        name = Text(mark + one_line(info.id), "bold" if info.id == current else "")
        if isinstance(title := info.metadata.get("title"), str):
            name.append(f"\n{' ' * len(mark)}{one_line(title)}", "dim")
        space = [Text(one_line(info.space or ""))] if has_spaces else []
        table.add_row(name, f"{info.messages:,}", f"{info.tokens:,}", _minute(info.updated_at, zone), *space)
    console.print(table)


def show_users(console: Console, users: Iterable[tuple[str, Sequence[SessionInfo], tzinfo]]) -> None:
    """A table of users, each given with their sessions and their zone."""
    table = _table(_words("User"), _number("Sessions"), _number("Messages"), Column("Updated", no_wrap=True))
    for user, infos, zone in users:
        updated = _minute(max(info.updated_at for info in infos), zone) if infos else ""
        table.add_row(Text(one_line(user)), f"{len(infos):,}", f"{sum(info.messages for info in infos):,}", updated)
    console.print(table)


def show_entries(console: Console, entries: Iterable[Entry], zone: tzinfo, space: str | None = None) -> None:
    """A transcript. The text is indented, so that no line of it can pose as another message."""
    if space is not None:
        console.print(Text(f"In the space {one_line(space)}", "dim"))
    for entry in entries:
        style = "bold " + _ROLE_STYLES.get(entry.message["role"], "yellow")
        who = one_line(speaker(entry.message))
        console.print(Text.assemble((who, style), (f"  {_minute(entry.at, zone)}  #{entry.id}", "dim")))
        console.print(Padding(Text(printable(_body(entry.message)), overflow="fold"), (0, 0, 0, 2), expand=False))


def show_facts(console: Console, facts: Sequence[Fact], zone: tzinfo, *, searched: bool = False) -> None:
    """By kind, each with its date, and under a learned one its quote and the ids of its sources."""
    if not facts:
        console.print("No fact matches." if searched else "No facts yet.")
        return
    table = grid()
    groups = [(None, facts)] if searched or not any(fact.kind for fact in facts) else grouped(facts)
    for kind, fact in ((kind if n == 0 else None, fact) for kind, group in groups for n, fact in enumerate(group)):
        if kind:
            table.add_row("", Text(HEADINGS[kind], "bold"))
        notes = [_day(fact.at, zone), *["private"] * fact.private, *["the assistant's words"] * fact.by_assistant]
        if fact.superseded_at:
            notes.append(f"superseded {_day(fact.superseded_at, zone)}")
        if fact.expires_at:
            verb = "lapses" if fact.expires_at > datetime.now(UTC) else "lapsed"
            notes.append(f"{verb} {_day(fact.expires_at, zone)}")
        if fact.speaker:
            notes.append(f"said by {one_line(fact.speaker)}")
        if fact.space:
            notes.append(f"space {one_line(fact.space)}")
        if fact.key:
            notes.append(f"key {one_line(fact.key)}")
        table.add_row(str(fact.id), Text.assemble(printable(fact.text), (f"  ({', '.join(notes)})", "dim")))
        if fact.sources:
            sources = ", ".join(f"#{entry}" for entry in fact.sources)
            table.add_row("", Text(f'"{one_line(fact.quote)}" ({sources})', "dim"))
    console.print(table)


def _account(context: Context, zone: tzinfo | None, user: str | None) -> Table:
    account = grid()
    whole = f"{counted(len(context.window) + context.left_out, 'message')}, {context.history_tokens:,} tokens"
    account.add_row("Kept", f"{counted(len(context.window), 'message')} of this session (in all: {whole})")
    account.add_row("Why", context.why)
    if context.recalled:
        sources = dict.fromkeys(
            f"{one_line(hit.session + _shared_by(hit, user))} ({_day(hit.at, zone)})" for hit in context.recalled
        )
        account.add_row("Recalled", Text(f"{counted(len(context.recalled), 'message')} from {', '.join(sources)}"))
    else:
        account.add_row("Recalled", "nothing")
    quotes = [hit for hit in context.recalled if "standing_wish" not in hit.reasons]
    if len(quotes) > _FEW_QUOTES:
        best = max(quotes, key=lambda hit: hit.score)
        source = f" ({_day(best.at, zone)}, score {best.score:.2f})"
        account.add_row("Top quote", Text.assemble((printable(best.text), "bold cyan"), source))
    if context.facts:
        account.add_row("Facts", counted(len(context.facts), "standing fact"))
    if context.summary:
        account.add_row("Summary", f"covers the session up to #{context.summarized_through}")
    if context.clipped:
        account.add_row("Clipped", ", ".join("the question" if id is None else f"#{id}" for id in context.clipped))
    for note in context.degraded:
        account.add_row("Degraded", Text(printable(note), "yellow"))
    limit = "" if context.budget is None else f" of {context.budget:,}"
    parts = ", ".join(f"{name} {tokens:,}" for name, tokens in context.parts.items() if tokens)
    account.add_row("Tokens", f"{context.tokens:,}{limit} ({parts})")
    return account


def _with_notes(text: Text, tag: str, hits: Sequence[Hit], arrow: str, user: str | None) -> Text:
    """`text`, with the reason after each of `hits`. They are quoted after `tag`, in the order given."""
    best = max(hit.score for hit in hits)
    noted, copied = Text(), 0
    position = max(text.plain.find(tag), 0)
    for hit in hits:
        line = printable(quoted(hit.speaker + _shared_by(hit, user), hit.text))
        if (start := text.plain.find(f"\n{line}\n", position)) < 0:
            continue
        noted.append(text.plain[copied : start + 1])
        noted.append(line, "bold cyan" if hit.score >= best * _STRONG_SHARE else "cyan")
        noted.append(f"  {arrow} {why_recalled(hit)}", "yellow")
        position = copied = start + 1 + len(line)
    return noted.append(text.plain[copied:])


def _shared_by(hit: Hit, user: str | None) -> str:
    """The label of a hit that is not `user`'s own."""
    return "" if hit.user is None or hit.user == user else source_label(hit.user)


def _body(message: Message) -> str:
    """What a message says, with a mark for each part that is not text."""
    content = message.get("content")
    others = [f"[{part['type']}]" for part in content if part["type"] != "text"] if isinstance(content, list) else []
    refusal = message.get("refusal")
    return "\n".join(filter(None, [searchable_text(message), *others, refusal if isinstance(refusal, str) else ""]))


def _table(*columns: Column) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _words(header: str, widest: int | None = None) -> Column:
    return Column(header, overflow="fold", max_width=widest)


def _number(header: str) -> Column:
    return Column(header, justify="right", no_wrap=True)


def _day(moment: datetime, zone: tzinfo | None) -> str:
    return moment.astimezone(zone).date().isoformat()


def _minute(moment: datetime, zone: tzinfo) -> str:
    return f"{_day(moment, zone)} {moment.astimezone(zone):%H:%M}"
