"""`threadkeep import` and `threadkeep export`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Literal

import click

from threadkeep._cli import options
from threadkeep._cli.display import counted, print_json, progress_bar
from threadkeep._cli.options import option
from threadkeep._cli.stores import open_existing
from threadkeep._cli.terminal import one_line
from threadkeep._memory import Memory
from threadkeep._transfer.exporter import FORMATS
from threadkeep._transfer.readers import mem0
from threadkeep._transfer.reports import ImportReport, Skipped

_MOST_SHOWN = 20


@click.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.store
@option("--user", help="Whose conversations they become, whoever the file names.")
@option("--session", help="The session for a file that holds one conversation.")
@option("--space", help="Where to put what the file has in no space.")
@options.as_json
def import_file(
    file: Path, store: str, user: str | None, session: str | None, space: str | None, as_json: bool
) -> None:
    """Add the conversations in FILE, and none twice.

    FILE is an export of ChatGPT, Claude, DeepSeek, LibreChat or Open WebUI (zipped or not), a log of Claude Code or
    Codex, OpenAI messages, fine-tuning JSONL, a LangChain or LlamaIndex history, ShareGPT, mem0's memories, or
    threadkeep's own JSONL. The exit status is 1 if a fault kept anything out.
    """
    with Memory(store) as memory, progress_bar("Importing") as progress:
        report = memory.import_file(file, user=user, session=session, space=space, progress=progress)
        memory.flush()
    if as_json:
        print_json(report)
    else:
        click.echo(_added(report))
        if report.users == [None]:
            click.echo(
                "The sessions are anonymous, so recall does not span them. --user gives them an owner.", err=True
            )
        _show_skipped(report.skipped)
    if report.failed:
        noun = "record" if mem0.FORMAT in report.format else "conversation"
        raise click.ClickException(f"{counted(report.failed, noun)} could not be imported.")


def _added(report: ImportReport) -> str:
    present = f"; {report.present:,} already there" if report.present else ""
    if report.format == mem0.FORMAT:
        return f"Added {counted(report.facts, 'fact')} for {counted(len(report.users), 'user')} (mem0){present}."
    facts = f" and {counted(report.facts, 'fact')}" if report.facts else ""
    sessions = len(report.sessions)
    where = f"session {report.sessions[0]!r}" if sessions == 1 else counted(sessions, "session")
    return f"Added {counted(report.added, 'message')}{facts} to {where} ({report.format}){present}."


@click.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True))
@options.store
@option("--user", help="Export this user. With neither this nor --everyone, only anonymous sessions are exported.")
@option("--everyone", is_flag=True, help="Export the whole store, as for a backup or a move.")
@option("--session", help="Only this session.")
@option("--space", help="Only what is in this space. By default, all of them.")
@options.after
@options.before
@option("--format", type=click.Choice(list(FORMATS)), default="jsonl", help="Only jsonl keeps everything.")
@options.timezone
@options.as_json
def export(
    file: str,
    store: str,
    user: str | None,
    everyone: bool,
    session: str | None,
    space: str | None,
    after: datetime | None,
    before: datetime | None,
    format: Literal["jsonl", "finetune", "markdown"],
    timezone: str | None,
    as_json: bool,
) -> None:
    """Write conversations to FILE, or to standard output. In that case the report goes to standard error."""
    user, session, space = options.unless_everyone(user, session, space)
    piped = file == "-"
    with open_existing(store, timezone=timezone) as memory, progress_bar("Exporting") as progress:
        report = memory.export(
            sys.stdout.buffer if piped else file,
            format=format,
            user=user,
            session=session,
            space=space,
            after=after,
            before=before,
            everyone=everyone,
            progress=progress,
        )
    if as_json:
        print_json(report, err=piped)
        return
    facts = f" and {counted(report.facts, 'fact')}" if report.facts else ""
    sessions = counted(report.sessions, "session") + ("" if space is None else f" in the space {space!r}")
    click.echo(f"Exported {counted(report.messages, 'message')}{facts} from {sessions}.", err=piped)
    _show_skipped(report.skipped)


def _show_skipped(skipped: list[Skipped]) -> None:
    for each in skipped[:_MOST_SHOWN]:
        click.echo(one_line(f"Left out {each.count:,}, starting at {each.place}: {each.reason}"), err=True)
    if len(skipped) > _MOST_SHOWN:
        click.echo(f"There are {len(skipped) - _MOST_SHOWN:,} more reasons, which --json lists.", err=True)
