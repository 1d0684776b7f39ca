"""The shell blocks of the docs: every `ergo` command is parsed, and what stays local is run."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import tree_sitter
import tree_sitter_bash
import typer

from ergo_agent import default_runtime
from ergo_cli.app import build_app
from ergo_cli.scaffolding.blueprint import draw_up
from ergo_cli.scaffolding.render import generate
from ergo_runtime import Policy

from ..core.kit import write_agent
from ..core.model_server import whole
from .docs_service import check_curl
from .models import calls, says

REPOSITORY = Path(__file__).parents[2]
# A line runs only if it is known to stay on this machine and to need no terminal.
LOCAL = re.compile(
    r"(git diff \| )?ergo (new|demo|check|test|package|export-core|run|verify|diff|sync|list|show"
    r"|approvals|approve|deny|answer|proposals|apply|resume|undo|sessions)\b"
    r"|python -m examples\."
)
ELSEWHERE = re.compile(r"(?<!python) (-m|--model|--base-url|--record|--live)\b|://|\b(npm|git\w*):")
BASH = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))


def lines_of(block):
    """Each command line, with the output that a `console` block shows for it."""
    if block.language == "console":
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE)
    nodes = _tree(block.text).named_children
    return [(node.text.decode(), "") for node in nodes if node.type != "comment"]


def _tree(text):
    root = BASH.parse(text.encode()).root_node
    assert not root.has_error, f"This is not shell: {text}"
    return root


def commands_in(line):
    nodes = [_tree(line)]
    while nodes:
        nodes += (node := nodes.pop()).named_children
        if node.type == "command":
            parts = [part for part in node.named_children if part.type != "variable_assignment"]
            yield shlex.split(" ".join(part.text.decode() for part in parts))


@cache
def command_tree():
    return typer.main.get_command(build_app())


def parse(arguments):
    """As `ergo` would, short of running the command."""
    command, context, arguments = command_tree(), None, list(arguments)
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        name = arguments.pop(0)
        assert name in command.commands, f"There is no command '{name}'."
        context = command.context_class(command, parent=context)
        command = command.commands[name]
    command.make_context("ergo", arguments, parent=context)


def parse_line(line):
    for words in commands_in(line):
        if Path(words[0]).name == "ergo":
            parse(words[1:])
        elif words[0] == "curl":
            check_curl(words)
        elif words[:2] == ["python", "-m"] and words[2].startswith("examples."):
            import_module(words[2])


def runs(line):
    return bool(LOCAL.match(line)) and not ELSEWHERE.search(line)


def confine(ergo):
    """Leaves a block no installer or package runner to start."""
    (folder := ergo.home / "bin").mkdir()
    for name, command in {"ergo": ergo.argv, "python": [sys.executable]}.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (folder / name).chmod(0o755)
    for name in ("bash", "sh", "git"):
        (folder / name).symlink_to(shutil.which(name))
    ergo.env |= {"PATH": str(folder), "PYTHONPATH": str(REPOSITORY)}


class Shell:
    """A scratch folder with what a page takes for granted, and a scripted model server."""

    def __init__(self, ergo, model):
        self.ergo, self.model = ergo, model

    def run(self, line, shown):
        self._set_up(line, shown)
        line = re.sub(r"\b(ID|SESSION)\b", lambda _: self._waiting(line), line)
        typed = "--output-schema" in line
        self.model.will(*[says('["msgspec"]' if typed else "Done.")] * 20)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            cwd=self.ergo.cwd,
            env=self.ergo.env,
            input="",
            capture_output=True,
            text=True,
        )
        report = f"$ {line}\n{done.stdout}{done.stderr}"
        if shown:
            assert done.stdout == shown, report
        else:
            assert done.returncode == 0, report

    def _write(self, path, text):
        (path := self.ergo.cwd / path).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def _set_up(self, line, shown):
        """The files that the line names."""
        cwd, config = self.ergo.cwd, self.ergo.config
        if line.startswith("git diff"):
            self._write("a.txt", "Old.")
            for command in ("init -q", "add a.txt"):
                subprocess.run(["git", *command.split()], cwd=cwd, env=self.ergo.env, check=True)
            self._write("a.txt", "New.")
        if match := re.search(r"--output-schema (\S+)", line):
            self._write(match[1], json.dumps({"type": "array", "items": {"type": "string"}}))
        if "--graph review" in line:
            self._write(config / "graphs/review.yaml", "nodes: {only: {agent: reviewer}}")
        if "-a helper" in line:  # an external agent, for which Ergo itself stands in
            env = {name: self.ergo.env[name] for name in ("ERGO_MODEL", "ERGO_BASE_URL")}
            agents = {"helper": {"command": "ergo", "args": ["acp"], "env": env}}
            self._write(config / "settings.json", json.dumps({"ergo": {"externalAgents": agents}}))
        if line.startswith("ergo resume"):
            self.model.will(whole(429, retry_after=86400))
            self.ergo("run", "Go.", code=4)
        if line.startswith("ergo test") and not (cwd / "tests").exists():
            generate(draw_up("support", "meta"), app := cwd / "support")
            self.ergo.cwd = app
            case = "name: approved\nprompt: Hi.\nreplies: [Hello.]\nexpect: {text: Hello.}"
            self._write("tests/refunds.ergo.yaml", case)
        if line.startswith(("ergo check", "ergo sync")):
            write_agent(cwd, "clerk", tools="read")
        if "'Gerp'" in shown:
            for name, tools in {"auditor": "Gerp", "a": "WebFetch", "b": "NotebookRead"}.items():
                head = f"name: {name}\ndescription: Audits.\n\ntools: Read, {tools}"
                self._write(f"agents/{name}.md", f"---\n{head}\n---\nAudit.")
        if line == "ergo diff old new":
            for side, lead, helper in (("old", ", grep", ""), ("new", "", ", bash")):
                tools = f"read, subagent{lead}"
                write_agent(cwd / side, "lead", role="sub", tools=tools, delegates="helper")
                write_agent(cwd / side, "helper", tools=f"read{helper}")

    def _waiting(self, line):
        """The id of a new request, question, proposal or session, as the line needs."""
        reply, policy = calls("write", path="made.txt", content=line), Policy()
        if "ergo answer" in line:
            asked = re.findall(r"(\w+)=", line) or ["only"]
            options = [{"value": "sqlite"}]
            questions = [{"id": name, "prompt": "Which?", "options": options} for name in asked]
            reply = calls("questionnaire", questions=questions)
        elif "ergo apply" in line:
            reply, policy = calls("bash", command="echo > ../made.txt"), Policy("propose")
        self.model.will(reply, says())
        runtime = default_runtime(cwd=self.ergo.cwd, env=self.ergo.env)
        result = runtime.run_sync("chief-agent", "Go.", policy=policy)
        return (
            result.session_id if "SESSION" in line else (result.approvals or result.proposals)[0].id
        )
