"""`ergo demo`."""

import os

import typer

from ergo_runtime.errors import ErgoError

from ..demo import AGENT, CONTENTS, DELETE, FILE, PROMPT, TOOLS, Report, run_demo
from ..output import JsonOption, say_json
from ..progress import working


def demo_command(json: JsonOption = False) -> None:
    """See an agent scaffolded, packaged and run. It needs no key and no network.

    Example: `ergo demo`
    """
    with working("Scaffolding, packaging and running an agent"):
        report = run_demo()
    if json:
        say_json(report)
    else:
        typer.echo(_story(report), color=False if os.environ.get("NO_COLOR") else None)
    if report.faults:
        raise ErgoError(" ".join(report.faults), "This is a fault in Ergo: please report it.")


def _story(report: Report) -> str:
    def step(title: str, command: str) -> str:
        return f"\n{typer.style(title.ljust(13), bold=True)}{command}"

    def outcome(tool: str, argument: str, word: str, colour: str, detail: str) -> str:
        return f"   {tool}  {argument:<14}{typer.style(word.ljust(10), colour)}{detail}".rstrip()

    if report.read:
        read = outcome("read", FILE, "ran", "green", f'"{CONTENTS}"')
    else:
        read = outcome("read", FILE, "failed", "red", "")
    if report.withheld:
        delete = outcome("bash", DELETE, "withheld", "yellow", report.withheld[0].reason)
    else:
        delete = outcome("bash", DELETE, "ran" if report.deleted else "failed", "red", "")
    lines = [
        "The model in this demo is scripted, so it needs no key. Everything else is real.",
        step("1. Scaffold", f"ergo new {AGENT} --tools {TOOLS}"),
        f"   The agent is one Markdown file, resources/agents/{AGENT}.md, in a Python app.",
        step("2. Package", f"ergo package -agent {AGENT}"),
        f"   {', '.join(report.package)}",
        step("3. Run", f'ergo run --root dist/{AGENT} "{PROMPT}"'),
        "   The scripted model makes two calls, and each has to pass the gate:\n",
        read,
        delete,
    ]
    if not report.faults:
        lines += [
            f"\n{FILE} survived. The agent has a shell and its prompt didn't forbid the delete:",
            "Ergo's code paused the run until a human approves.",
            "\nThe scratch folder is gone. Make an agent of your own with: ergo new",
        ]
    return "\n".join(lines)
