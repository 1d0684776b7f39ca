"""Judging shell lines without running them."""

from pathlib import Path

import pytest

from ergo_runtime import Policy
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.resources.profile import Profile
from ergo_runtime.tools.builtin import builtin

BASH = builtin("bash")


def lines(text):
    """One on each row, with ⏎ for a line feed."""
    rows = [row.strip().replace("⏎", "\n") for row in text.strip().splitlines()]
    return pytest.mark.parametrize("line", rows)


def profile(scoped=()):
    return Profile(
        name="agent",
        description="",
        role="meta",
        instructions="",
        tools=() if any(rule.startswith("bash") for rule in scoped) else ("bash",),
        scoped_tools=tuple(scoped),
    )


def gate(mode="default", scoped=(), sandbox=False, **rules):
    return Gate(Policy(mode, **rules), Workspace(str(Path.cwd())), profile(scoped), lambda: sandbox)


def judge(line, mode="default", unconfined=False, **settings):
    return gate(mode, **settings).judge(BASH, {"command": line, "unconfined": unconfined})


def offers(tool, arguments, **settings):
    judging = gate(**settings)
    return judging.standing_rules(tool, arguments, judging.judge(tool, arguments))


def action(line, mode="default", **settings):
    verdict = judge(line, mode, **settings)
    return verdict.action + " confined" * verdict.confined


def make(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"KEY in {name}\n")
