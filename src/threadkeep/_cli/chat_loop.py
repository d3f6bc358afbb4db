"""The conversation on a terminal: messages, slash commands and streamed replies."""

import re
import secrets
from contextlib import closing
from datetime import datetime

import click

from threadkeep import Memory, Session
from threadkeep._cli import display
from threadkeep._cli.chat_input import Keyboard, Pipe
from threadkeep._cli.terminal import printable
from threadkeep._messages import said, speaker
from threadkeep._turns import Turns
from threadkeep.errors import InputError, ThreadkeepError

COMMANDS = {
    "/context": ("[QUESTION]", "Show the prompt as it stands, or as it would be for a question."),
    "/search": ("QUERY", "Search what was said."),
    "/new": ("", "Start a new session. This one is kept."),
    "/sessions": ("", "List the sessions. Resume one with --session."),
    "/clear": ("", "Delete this session's messages for good."),
    "/help": ("", "Show this list."),
    "/exit": ("", "Leave; so do exit, quit and Ctrl-D."),
}
_KEYS = "Ctrl-C stops a reply. Alt-Enter starts a new line. A space before a command sends it as text."
_COMMAND = re.compile(r"(/[A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
# The first half of a line ending or of a surrogate pair, which the next piece may complete.
_UNFINISHED = re.compile("[\r\ud800-\udbff]?\\Z")
_RECAP = 100


def new_session_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M}-{secrets.token_hex(3)}"


class Screen:
    """Replies go to standard output as they come. Notes go to standard error, each on a line of its own."""

    def __init__(self) -> None:
        self._held = ""
        self._mid_line = False
        self.console = display.console()

    def write(self, text: str) -> None:
        text = self._held + text
        ready = _UNFINISHED.sub("", text)
        self._held = text[len(ready) :]
        if ready:
            self._mid_line = not ready.endswith("\n")
            click.echo(printable(ready), nl=False)

    def end_line(self) -> None:
        if self._mid_line or self._held:
            click.echo(printable(self._held))
        self._held, self._mid_line = "", False

    def note(self, text: str, colour: str | None = None) -> None:
        self.end_line()
        click.secho(printable(text), err=True, fg=colour, dim=colour is None)

    def warn(self, text: str) -> None:
        self.note(f"Warning: {text}", "yellow")


class Loop:
    def __init__(self, memory: Memory, session: Session, turns: Turns, source: Keyboard | Pipe, screen: Screen) -> None:
        self._memory, self._session, self._turns = memory, session, turns
        self._source, self._screen = source, screen
        self._saved = False

    def run(self) -> int:
        """Talk until the user leaves. Returns the exit status, which tells a script whether every line worked."""
        self._turns.preview(self._session)  # A budget too small for the system text would fail every turn.
        self._greet()
        interactive, status = self._source.interactive, 0
        while True:
            self._saved = False
            try:
                self._take(self._source.read())
            except EOFError:
                return 0 if interactive else status
            except KeyboardInterrupt:
                stopped = "Stopped. Your message and any reply so far are saved."
                self._screen.note(stopped if self._saved else "To leave, type /exit or Ctrl-D on an empty line.")
                if not interactive:
                    return 130
            except ThreadkeepError as error:
                self._screen.note(f"Error: {error}{' Your message is saved.' if self._saved else ''}", "red")
                status = 1

    def _greet(self) -> None:
        info = self._session.info()
        count = info.messages if info else 0
        state = f"Resumed session {self._session.id} ({_messages(count)})" if count else f"Session {self._session.id}"
        hint = " Type /help for the commands." if self._source.interactive else ""
        self._screen.note(f"{state} with {self._turns.model.endpoint.model}.{hint}")
        for message in self._session.messages(last=2 if self._source.interactive else 0):
            text = " ".join(said(message).split())
            self._screen.note(f"  {speaker(message)}: {text[:_RECAP]}{'…' if len(text) > _RECAP else ''}")

    def _take(self, line: str) -> None:
        if line.rstrip().lower() in ("exit", "quit", "/quit"):
            raise EOFError
        if command := _COMMAND.fullmatch(line.rstrip()):
            self._command(command[1].lower(), command[2] or "")
        elif line.strip():
            self._say(line)

    def _say(self, text: str) -> None:
        self._turns.ask(self._session, text)
        self._saved = True
        quiet = self._source.interactive
        with closing(self._turns.answer(self._session)) as deltas:
            for delta in deltas:
                if quiet and delta.reasoning:
                    self._screen.note("Thinking…")
                quiet = False
                self._screen.write(delta.text)
        self._screen.end_line()

    def _command(self, name: str, argument: str) -> None:
        if name not in COMMANDS:
            raise InputError(f"There is no command {name}. Type /help, or put a space first to send it as text.")
        usage = COMMANDS[name][0]
        if (argument and not usage) or (usage.isalpha() and not argument):
            raise InputError(f"Type it as: {name} {usage}".rstrip())
        session, console = self._session, self._screen.console
        match name:
            case "/context":
                display.show_context(console, self._turns.preview(session, argument or None))
            case "/search":
                scope = session.id if session.user is None else None
                display.show_hits(console, self._memory.search(argument, user=session.user, session=scope))
            case "/sessions":
                display.show_sessions(console, self._memory.sessions(session.user), current=session.id)
            case "/new":
                self._new()
            case "/clear":
                self._clear()
            case "/help":
                for command, (usage, purpose) in COMMANDS.items():
                    click.echo(f"{command + ' ' + usage:<21}{purpose}")
                click.echo(_KEYS)
            case "/exit":
                raise EOFError

    def _new(self) -> None:
        fresh = self._memory.session(new_session_id(), self._session.user)
        fresh.set_metadata({})  # Stored at once, so that a restart resumes this one.
        self._session = fresh
        recall = "Earlier ones are kept and can be recalled."
        if fresh.user is None:
            recall = "Earlier ones are kept. Without --user, one session does not recall another."
        self._screen.note(f"New session {fresh.id}. {recall}")

    def _clear(self) -> None:
        info = self._session.info()
        if not info or not (count := info.messages):
            self._screen.note("This session has no messages.")
        elif self._source.confirm(f"Delete this session's {_messages(count)} for good? /new would keep them."):
            self._session.clear()
            self._session.set_metadata(info.metadata)  # Still the latest, so that a restart opens no older one.
            others = any(each.messages for each in self._memory.sessions(self._session.user))
            recalled = " Your other sessions are kept, and can still be recalled."
            self._screen.note(f"Deleted {_messages(count)}.{recalled if others and self._session.user else ''}")
        else:
            self._screen.note("Nothing was deleted.")


def _messages(count: int) -> str:
    return f"{count:,} message{'' if count == 1 else 's'}"
