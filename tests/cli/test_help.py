"""The help of every command, and the reference that is made from it."""

import shlex

import pytest
from typer.testing import CliRunner

from ergo_cli.app import build_app

from .command_reference import EXAMPLE, PAGE, is_argument, reference, shown, walk
from .docs_shell import command_tree, commands_in, parse


def test_every_command_has_an_example_of_itself_that_parses():
    for path, command in walk(command_tree()):
        examples = EXAMPLE.findall(command.help or "")
        assert examples, path
        for example in examples:
            (words,) = commands_in(example)
            assert words[: len(path) + 1] == ["ergo", *path], example
            parse(words[1:])


def test_every_option_and_argument_is_explained():
    for path, command in walk(command_tree()):
        for each in shown(command):
            is_flag = not is_argument(each) and each.is_flag
            assert each.help and (is_flag or each.metavar), (path, each.name)


@pytest.mark.parametrize("markup", ["markdown", None], ids=["terminal", "pipe"])
def test_help_loses_no_word_and_keeps_each_example_on_a_line(markup, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 250)
    app = build_app()
    app.rich_markup_mode = markup
    for path, command in walk(command_tree()):
        done = CliRunner().invoke(app, [*path, "--help"])
        assert done.exit_code == 0, done.output
        for example in EXAMPLE.findall(command.help):
            assert example in done.output
        text = "".join(done.output.replace("`", "").split())
        for each in shown(command):
            assert "".join(each.help.replace("`", "").split()) in text, (path, each.name)


@pytest.mark.parametrize(
    ("line", "meant"),
    [("rnu", "'run'"), ("sessions lst", "'list'"), ("check --strcit", "--strict")],
)
def test_a_slip_suggests_what_was_meant(ergo, line, meant):
    assert meant in ergo(*shlex.split(line), code=2).stderr


def test_the_reference_is_current():
    assert PAGE.read_text() == reference(), "Run `python -m tests.cli.command_reference`."
