"""Prints docs/cli.md from the commands' own help. `make contract` runs it."""

import inspect

import click

from peerloom.cli.help import leaves, sections
from peerloom.cli.main import add_commands, peerloom

COMMON = {"as_json", "folder", "config"}
HEAD = """# Command reference

`make contract` writes this page from the commands' `--help`.

Every command takes these options, before or after its name.

| Option | Does |
|---|---|
| `--json` | Prints JSON on stdout, a line for each item of a list. Progress goes to stderr |
| `--dir FOLDER`, `--config FILE` | Names the site. Default: `$PEERLOOM_DIR`, or this folder |

The exit status is 0 on success, 1 when a check or the site fails, 2 on wrong use, and 130 after an
interrupt. Control characters in a message are shown as escapes and never reach the terminal.
"""


def reference():
    add_commands()
    commands = dict(leaves(peerloom))
    parts = [HEAD]
    for title, examples in sections().items():
        parts.append(f"## {title}\n")
        parts += (entry(path, commands[path], lines) for path, lines in examples.items())
    return "\n".join(parts)


def entry(path, command, examples):
    context = click.Context(command)
    usage = " ".join((path, *command.collect_usage_pieces(context)[1:]))
    lines = [f"### `{usage}`", "", inspect.cleandoc(command.help), ""]
    lines += ["```sh", *(f"peerloom {each}" for each in examples), "```", ""]
    options = (each for each in command.params if isinstance(each, click.Option))
    records = (each.get_help_record(context) for each in options if each.name not in COMMON)
    rows = [
        "| `{}` | {} |".format(*(cell.replace("|", r"\|") for cell in record))
        for record in filter(None, records)
    ]
    return "\n".join(lines + ["| Option | Does |", "|---|---|", *rows, ""] * bool(rows))


if __name__ == "__main__":
    print(reference(), end="")
