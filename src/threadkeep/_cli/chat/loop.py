"""The conversation on a terminal: messages, slash commands and streamed replies."""

import re
import secrets
from contextlib import closing
from datetime import datetime, tzinfo

import click

from threadkeep import Agent, Session
from threadkeep._agent.async_bridge import Runner
from threadkeep._agent.turns import TurnScope
from threadkeep._base.filters import is_visible
from threadkeep._base.messages import searchable_text, speaker
from threadkeep._cli import display
from threadkeep._cli.chat.input import Keyboard, Pipe
from threadkeep._cli.chat.output import Screen
from threadkeep._cli.facts import remembered
from threadkeep._cli.forget import forget_fact
from threadkeep._cli.terminal import INTERRUPTED
from threadkeep._codecs.chat.stream import Delta
from threadkeep._internal import internal, log_of
from threadkeep._tools.results import cut_end
from threadkeep.errors import InputError, ThreadkeepError

COMMANDS = {
    "/context": ("[QUESTION]", "Show the prompt as it stands, or as it would be for a question."),
    "/search": ("QUERY", "Search what was said."),
    "/remember": ("TEXT", "Keep a fact for all of this user's sessions, or this space's."),
    "/facts": ("[QUERY]", "List the facts, or those that match."),
    "/forget": ("ID", "Erase a fact for good."),
    "/new": ("", "Start a new session. This one is kept."),
    "/sessions": ("", "List the sessions. Resume one with --session."),
    "/clear": ("", "Delete this session's messages for good."),
    "/save": ("", "Force what was said to disk now."),
    "/help": ("", "Show this list."),
    "/exit": ("", "Leave; so do exit, quit and Ctrl-D."),
}
_KEYS = "Ctrl-C stops a reply. Alt-Enter starts a new line. A space before a command sends it as text."
_COMMAND = re.compile(r"(/[A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_RECAP_CHARACTERS = 100


def new_session_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M}-{secrets.token_hex(3)}"


class Loop:
    """Reads each line of a chat, and runs it as a command or sends it to the agent."""

    def __init__(self, agent: Agent, scope: TurnScope, source: Keyboard | Pipe, screen: Screen) -> None:
        agent._send_warnings_to(screen.warn)
        self._agent, self._memory, self._scope = agent, agent.memory, scope
        self._source, self._screen = source, screen
        self._saved = False

    @property
    def _session(self) -> Session:
        return self._memory.session(self._scope.session, self._scope.user, space=self._scope.space)

    def run(self) -> int:
        """Talk until the user leaves. Returns the exit status, which tells a script whether every line worked."""
        # A budget too small for the system text would fail every turn.
        self._agent._preview(None, self._scope)
        self._greet()
        interactive, status = self._source.interactive, 0
        while True:
            self._saved = False
            try:
                self._handle_line(self._source.read())
            except EOFError:
                return 0 if interactive else status
            except KeyboardInterrupt:
                stopped = "Stopped. Your message and any reply so far are saved."
                self._screen.note(stopped if self._saved else "To leave, type /exit or Ctrl-D on an empty line.")
                if not interactive:
                    return INTERRUPTED
            except ThreadkeepError as error:
                self._screen.note(f"Error: {error}{' Your message is saved.' if self._saved else ''}", "red")
                status = 1

    def _greet(self) -> None:
        info = self._session.info()
        count = info.messages if info else 0
        name = self._session.id
        state = f"Resumed session {name} ({display.counted(count, 'message')})" if count else f"Session {name}"
        state += "" if self._scope.space is None else f" in the space {self._scope.space}"
        hint = " Type /help for the commands." if self._source.interactive else ""
        self._screen.note(f"{state} with {self._agent._loop.model.endpoint.model}.{hint}")
        for message in self._session.messages(last=2 if self._source.interactive else 0):
            text = " ".join(searchable_text(message).split())
            self._screen.note(f"  {speaker(message)}: {cut_end(text, _RECAP_CHARACTERS)}")

    def _handle_line(self, line: str) -> None:
        if line.rstrip().lower() in ("exit", "quit", "/quit"):
            raise EOFError
        if command := _COMMAND.fullmatch(line.rstrip()):
            self._command(command[1].lower(), command[2] or "")
        elif line.strip():
            self._say(line)

    def _say(self, text: str) -> None:
        announce_thinking = self._source.interactive
        with closing(self._agent._events(text, self._scope, Runner())) as events:
            for delta in events:
                self._saved = True
                if isinstance(delta, Delta) and any(delta):
                    if announce_thinking and delta.reasoning:
                        self._screen.note("Thinking…")
                    announce_thinking = False
                    self._screen.write(delta.text)
        self._screen.end_line()

    def _command(self, name: str, argument: str) -> None:
        if name not in COMMANDS:
            raise InputError(f"There is no command {name}. Type /help, or put a space first to send it as text.")
        usage = COMMANDS[name][0]
        needs_argument = bool(usage) and not usage.startswith("[")
        if (argument and not usage) or (needs_argument and not argument):
            raise InputError(f"Type it as: {name} {usage}".rstrip())
        session, space, console = self._session, self._scope.space, self._screen.console
        match name:
            case "/context":
                self._show_context(argument or None)
            case "/remember":
                self._screen.note(remembered(self._memory.remember(argument, user=self._user(), space=space)))
            case "/facts":
                found = self._memory.facts(user=self._user(), query=argument or None, space=space)
                display.show_facts(console, found, self._zone(), searched=bool(argument))
            case "/forget":
                self._forget(argument)
            case "/search":
                self._search(argument)
            case "/sessions":
                infos = [info for info in self._memory.sessions(session.user) if info.space == space]
                display.show_sessions(console, infos, self._zone(), current=session.id)
            case "/new":
                self._new()
            case "/clear":
                self._clear()
            case "/save":
                log_of(session).save()  # Not `flush`, which would also wait for a summary.
                self._screen.note("Saved.")
            case "/help":
                for command, (usage, purpose) in COMMANDS.items():
                    click.echo(f"{command + ' ' + usage:<21}{purpose}")
                click.echo(_KEYS)
            case "/exit":
                raise EOFError

    def _user(self) -> str:
        if self._session.user is None:
            raise InputError("Facts belong to a user. Start the chat with --user NAME.")
        return self._session.user

    def _zone(self) -> tzinfo:
        return internal(self._memory).zone(self._session.user, self._session.id)

    def _forget(self, id: str) -> None:
        if not re.fullmatch(r"\d{1,18}", id):
            raise InputError("Type it as: /forget ID, with an id from /facts.")
        within = [None, self._scope.space]
        self._screen.note(forget_fact(self._memory, self._user(), int(id), self._source.confirm, within))

    def _search(self, query: str) -> None:
        session, user, space, shared, where, _ = self._scope
        only = session if user is None else None
        hits = internal(self._memory).search(query, user=user, session=only, space=space, shared=shared, where=where)
        display.show_hits(self._screen.console, hits, user)

    def _show_context(self, question: str | None) -> None:
        console = self._screen.console
        context = self._agent._preview(question, self._scope)
        display.show_context(console, context, self._zone(), self._scope.user)
        if internal(self._memory).core.summaries:
            console.print(display.spent(self._memory.usage(), "summary"), soft_wrap=True)
        if internal(self._memory).core.learner:
            console.print(display.spent(self._memory.usage(), "extractor"), soft_wrap=True)

    def _new(self) -> None:
        fresh = self._memory.session(new_session_id(), self._scope.user, space=self._scope.space)
        fresh.set_metadata({})  # Stored at once, so that a restart resumes this one.
        self._scope = self._scope._replace(session=fresh.id)
        recall = "Earlier ones are kept and can be recalled."
        if fresh.user is None:
            recall = "Earlier ones are kept. Without --user, one session does not recall another."
        self._screen.note(f"New session {fresh.id}. {recall}")

    def _clear(self) -> None:
        info = self._session.info()
        held = display.counted(info.messages if info else 0, "message")
        if not info or not info.messages:
            self._screen.note("This session has no messages.")
        elif self._source.confirm(f"Delete this session's {held} for good? /new would keep them."):
            self._session.clear()
            self._session.set_metadata(info.metadata)  # Still the latest, so that a restart opens no older one.
            infos = self._memory.sessions(self._scope.user)
            others = any(each.messages for each in infos if is_visible(each.space, from_space=self._scope.space))
            recalled = " Your other sessions are kept, and can still be recalled."
            self._screen.note(f"Deleted {held}.{recalled if others and self._session.user else ''}")
        else:
            self._screen.note("Nothing was deleted.")
