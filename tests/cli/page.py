"""The generated part of docs/cli.md. `python -m tests.cli.page` writes it."""

from collections import Counter
from pathlib import Path

import click

from threadkeep._cli import cli

CLI_PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
_MARK = "<!-- The rest of this page is generated from the commands' help. -->\n"


def _described(option):
    """A line for a flag, with its choices and its default."""
    value = option.metavar or "|".join(getattr(option.type, "choices", ())) or option.opts[0].removeprefix("--").upper()
    takes = "" if option.is_flag else f" {value}"
    has_default = type(option.default) in (str, int) and option.show_default
    default = f" Default: `{option.default}`." if has_default else ""
    return f"- `{'/'.join(option.opts + option.secondary_opts)}{takes}`: {option.help}{default}\n"


def cli_page():
    root = click.Context(cli, info_name="threadkeep")
    commands = {name: cli.get_command(root, name) for name in cli.list_commands(root)}
    flags = {name: [p for p in each.params if isinstance(p, click.Option)] for name, each in commands.items()}
    uses = Counter((flag.opts[0], _described(flag)) for each in flags.values() for flag in each if not flag.required)
    shared = {flag: line for (flag, line), count in reversed(uses.most_common()) if count > 1}
    page = CLI_PAGE.read_text("utf-8").partition(_MARK)[0] + _MARK
    page += "\n## Shared flags\n\n" + "".join(shared[flag] for flag in sorted(shared))
    for name, command in commands.items():
        context = click.Context(command, parent=root, info_name=name)
        usage = [name, *(piece for each in command.params for piece in each.get_usage_pieces(context))]
        usage += [flag.opts[0] for flag in flags[name] if flag.required]
        own = [flag for flag in flags[name] if _described(flag) not in shared.values()]
        own = [flag for flag in own if not (flag.required and flag.opts == ["--user"])]
        usage += [f"[{flag.opts[0]}]" for flag in flags[name] if flag not in own and not flag.required]
        text = " ".join(command.help.split())
        page += f"\n## {name}\n\n`{' '.join(usage)}`\n\n{text}\n" + "\n" * bool(own) + "".join(map(_described, own))
    return page


if __name__ == "__main__":
    CLI_PAGE.write_text(cli_page(), "utf-8")
