"""Writes docs/commands.md from the commands themselves: `python -m tests.cli.command_reference`."""

import re
from dataclasses import fields

from ergo_cli.app import GROUPS
from ergo_cli.commands.options import RunOptions
from ergo_cli.commands.serve import ServiceOptions

from .docs_shell import REPOSITORY, command_tree

PAGE = REPOSITORY / "docs/commands.md"
INTRODUCTION = """\
# Commands

<!-- Written by `python -m tests.cli.command_reference`. Change a command's help, not this page. -->

`ergo COMMAND --help` prints the same, and `ergo --version` the version. Results go to stdout, and
everything else to stderr, where a terminal also gets a spinner during long work.
[`ergo completion`](#ergo-completion) sets up Tab in bash, zsh and fish."""
EXAMPLE = re.compile(r"^Example: `(.+)`$", re.MULTILINE)


def walk(command, path=()):
    """The command and all below it, each with the words that lead to it."""
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from walk(child, (*path, name))


def shown(command):
    return [each for each in command.params if not each.hidden]


def is_argument(parameter):
    return parameter.param_type_name == "argument"


def _row(parameter):
    names = [] if is_argument(parameter) else sorted(parameter.opts, key=len)
    label = " ".join(filter(None, [", ".join(names), parameter.metavar]))
    notes = [parameter.help]
    if not is_argument(parameter):
        notes += ["Required."] * parameter.required
        notes += ["Repeatable."] * (parameter.multiple and "Repeatable" not in parameter.help)
        notes += [f"Or set {parameter.envvar}."] * bool(parameter.envvar)
    notes += [f"By default `{parameter.default}`."] * bool(parameter.default)
    return "| " + " | ".join(c.replace("|", r"\|") for c in (f"`{label}`", " ".join(notes))) + " |"


def _table(rows):
    return "\n".join(["| Argument | Meaning |", "| --- | --- |", *rows]) if rows else ""


def _shared(commands):
    """The rows that stand once, by their heading."""
    run = {field.name for field in fields(RunOptions)}
    service = {field.name for field in fields(ServiceOptions)} - run
    parameters = shown(commands["serve"])
    return {
        title: [_row(each) for each in parameters if each.name in names]
        for title, names in (("Run options", run), ("Service options", service))
    }


def _section(path, command, shared):
    rows, takes = list(map(_row, shown(command))), []
    for title, common in shared.items():
        if len(set(common) - set(rows)) <= 1:  # a command may have its own form of one
            rows = [row for row in rows if row not in common]
            takes.append(f"the [{title.lower()}](#{title.lower().replace(' ', '-')})")
    if (as_json := "| `--json` | Print the result as JSON. |") in rows:
        rows.remove(as_json)
        takes.append("`--json`")
    prose = EXAMPLE.sub("", command.help).strip() + f" Takes {' and '.join(takes)}." * bool(takes)
    examples = " or ".join(f"`{example}`" for example in EXAMPLE.findall(command.help))
    return [f"### ergo {' '.join(path)}", f"{prose}\nExample: {examples}", _table(rows)]


def reference():
    commands = command_tree().commands
    shared = _shared(commands)
    index = (
        f"- **{group}:** " + ", ".join(f"[{name}](#ergo-{name})" for name in names)
        for group, names in GROUPS.items()
    )
    parts = [INTRODUCTION, "\n".join(index)]
    for group, names in GROUPS.items():
        parts.append(f"## {group}")
        for name in names:
            for path, command in walk(commands[name], (name,)):
                parts += _section(path, command, shared)
    for title, rows in shared.items():
        parts += [f"## {title}", _table(rows)]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
