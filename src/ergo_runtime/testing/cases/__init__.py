"""Cases: finding their files, and reading them. Nothing here runs anything."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, cast

from ...budget import Budget
from ...errors import InputError
from ...messages import ToolCall
from ...permissions.policy import ACTIONS, Mode, Policy
from ...permissions.rules import split_rules
from ...pytest_plugin import SUFFIXES
from ...resources.document import Node, read_documents
from ...resources.header import read_text
from ...shapes import shape_of
from ...text import json_text
from .expectations import Expectations
from .matching import Pattern, TextMatch, read_regex

_KEYS = (
    *("name", "agent", "graph", "prompt", "files", "env", "policy", "budget", "output-schema"),
    *("decisions", "answers", "stubs", "replies", "volatile", "live", "expect"),
)
_NOT_SEARCHED = ("node_modules", "__pycache__", "site-packages")
_LIKE_A_CASE = re.compile(r"^(?:- |  )?(prompt|replies|expect):", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Reply:
    line: int
    parts: list[str | ToolCall]
    task: TextMatch | None
    """It is only for an agent that was given such a task."""


@dataclass(frozen=True, slots=True)
class Ruling:
    """What the human says to one request for approval."""

    call: Pattern
    approved: bool
    reason: str


@dataclass(frozen=True, slots=True)
class Answer:
    line: int
    question: TextMatch | None
    value: Any


class Case:
    """A prompt, the model's replies and what must come of them. `load_cases` makes these."""

    def __init__(self, node: Node, alone: bool) -> None:
        fields = self._fields = node.fields(*_KEYS)
        self.path, self.line = node.path, node.line
        self._stem = re.sub(r"(\.ergo)?\.ya?ml$", "", node.path.name, flags=re.IGNORECASE)
        self.name = " ".join(self._text("name").split()) or (self._stem if alone else "")
        if not self.name:
            raise node.fault("This file has several cases.", "Give each a 'name'.")
        self.agent, self.graph, self.prompt = map(self._text, ("agent", "graph", "prompt"))
        if self.agent and self.graph:
            raise fields["graph"].fault("A case runs an agent or a graph.", "Keep one.")
        if not (self.prompt.strip() or self.graph):
            raise node.fault("The case has no 'prompt'.", "Say what the agent is asked.")
        self.files = _files(self._entries("files"))
        self.env = {name: value.text() for name, value in self._entries("env").items()}
        if any(not name or "=" in name or "\0" in name + text for name, text in self.env.items()):
            raise self.fault("A variable's name can't be empty or hold '='.", key="env")
        self.stubs = {name.lower(): _stub(value) for name, value in self._entries("stubs").items()}
        self.policy: Policy = self._checked("policy", _policy) or Policy()
        self.states_mode = "mode" in self._entries("policy")
        self.budget: Budget | None = self._checked("budget", _budget)
        self.output_schema: dict[str, Any] | None = self._checked("output-schema", _schema)
        self.decisions = list(map(_ruling, self._items("decisions")))
        self.answers = list(map(_answer, self._items("answers")))
        self.volatile = list(map(read_regex, self._items("volatile")))
        self.replies: dict[str, list[Reply]] | None = self._checked("replies", _replies)
        """By agent, with "" for the entry. None if the case is recorded."""
        self.live = "live" not in fields or bool(fields["live"].typed(bool, "true or false"))
        self.expect = Expectations(fields.get("expect"), node)
        for name, wanted in self.expect.files.items():
            _inside(name, wanted.node)

    @property
    def recording(self) -> Path:
        slug = re.sub(r"\W+", "-", self.name.lower()).strip("-")[:60] or "case"
        return self.path.parent / "recordings" / self._stem / f"{slug}.json"

    def fault(self, cause: str, fix: str = "", *, key: str = "") -> InputError:
        line = self._fields[key].line if key in self._fields else self.line
        return InputError(cause, fix, path=self.path, line=line)

    def __str__(self) -> str:
        return self.name

    def _text(self, key: str) -> str:
        return self._fields[key].text() if key in self._fields else ""

    def _items(self, key: str) -> list[Node]:
        return self._fields[key].items() if key in self._fields else []

    def _entries(self, key: str) -> dict[str, Node]:
        return self._fields[key].entries() if key in self._fields else {}

    def _checked(self, key: str, read: Any) -> Any:
        try:
            return read(self._fields[key]) if key in self._fields else None
        except InputError as error:
            raise error if error.path else self.fault(error.cause, error.fix, key=key) from None


def load_cases(*places: str | os.PathLike[str]) -> list[Case]:
    """Those of these files, and of each `*.ergo.yaml` under these folders. Raises for none."""
    files = {
        os.path.realpath(path): path for place in places for path in _case_files(Path(place))
    }.values()
    if not files:
        fix = "A case is a file called NAME.ergo.yaml, with a 'prompt' and an 'expect'."
        raise InputError(f"There are no cases in {', '.join(map(str, places))}.", fix)
    return [case for path in files for case in _read(path.absolute())]


def _case_files(place: Path) -> Iterator[Path]:
    if not place.is_dir():
        yield place
    for parent, folders, names in os.walk(place):
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in _NOT_SEARCHED)
        for path in (Path(parent, name) for name in sorted(names) if name[0] != "."):
            if path.name.lower().endswith(SUFFIXES):
                yield path
            elif path.suffix.lower() in (".yaml", ".yml") and _looks_like_a_case(path):
                fix = f"Rename it {path.stem}.ergo.yaml, or move it."
                raise InputError("It looks like a case, but would never run.", fix, path=path)


def _looks_like_a_case(path: Path) -> bool:
    with suppress(InputError):
        return len(set(_LIKE_A_CASE.findall(read_text(path)))) > 1
    return False


def _read(path: Path) -> list[Case]:
    nodes = [node for document in read_documents(path) for node in document.items()]
    if not nodes:
        raise InputError("It holds no case.", "Write one, or remove the file.", path=path)
    cases: dict[object, Case] = {}
    for case in (Case(node, len(nodes) == 1) for node in nodes):
        keys = [case.name, case.recording] if case.replies is None else [case.name]
        for key in keys:
            if (other := cases.setdefault(key, case)) is not case:
                cause = f"Its name is too like that of the case on line {other.line}."
                raise case.fault(cause, "Rename one of them.", key="name")
    return list(dict.fromkeys(cases.values()))


def _inside(name: str, node: Node) -> PurePosixPath:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise node.fault(f"'{name}' is not a file in the workspace.", "Give a path like a/b.txt.")
    return path


def _files(entries: dict[str, Node]) -> dict[str, str]:
    paths = {_inside(name, node): node for name, node in entries.items()}
    for path, node in paths.items():
        if clash := next((parent for parent in path.parents if parent in paths), None):
            raise node.fault(f"'{clash}' is both a file and a folder.", "Rename one.")
    return {str(path): node.text() for path, node in paths.items()}


def _policy(node: Node) -> Policy:
    fields = node.fields("mode", "allow", "deny")
    allow, deny = (
        [rule for item in fields[key].items() for rule in split_rules(item.text())]
        if key in fields
        else []
        for key in ("allow", "deny")
    )
    mode = fields["mode"].choice(ACTIONS) if "mode" in fields else "default"
    return Policy(cast(Mode, mode), tuple(allow), tuple(deny))


def _budget(node: Node) -> Budget:
    node.fields(*Budget.__struct_fields__)
    return cast(Budget, node.typed(Budget, "a number for each limit"))


def _schema(node: Node) -> dict[str, Any]:
    node.entries()
    shape_of(schema := node.value())
    return cast(dict[str, Any], schema)


def _stub(node: Node) -> Any:
    return node.text() if isinstance(node.content, str) else node.value()


def _ruling(node: Node) -> Ruling:
    fields = node.fields("approve", "deny", "reason")
    if ("approve" in fields) == ("deny" in fields):
        raise node.fault("A decision has either 'approve' or 'deny'.", "Write 'approve: TOOL'.")
    call = Pattern.read(fields.get("approve") or fields["deny"], "tool", "agent", "arguments")
    return Ruling(call, "approve" in fields, fields["reason"].text() if "reason" in fields else "")


def _answer(node: Node) -> Answer:
    fields = node.fields("answer", "question")
    if "answer" not in fields:
        raise node.fault("'answer' is missing.", "Write 'answer: VALUE'.")
    question = TextMatch.read(fields["question"]) if "question" in fields else None
    return Answer(node.line, question, fields["answer"].value())


def _replies(node: Node) -> dict[str, list[Reply]]:
    scripts = node.content if isinstance(node.content, dict) else {"": node}
    replies: dict[str, list[Reply]] = {}
    for agent, script in scripts.items():
        own = replies.setdefault(agent.lower(), [])
        for item in script.items():
            if isinstance(item.content, dict) and "task" in item.content:
                if "replies" not in (fields := item.fields("task", "replies")):
                    raise item.fault("'replies' is missing.", "List the replies for this task.")
                task = TextMatch.read(fields["task"])
                own += [_reply(reply, task) for reply in fields["replies"].items()]
            else:
                own.append(_reply(item, None))
    return replies


def _reply(node: Node, task: TextMatch | None) -> Reply:
    return Reply(node.line, list(map(_part, node.items())), task)


def _part(node: Node) -> str | ToolCall:
    if not isinstance(node.content, dict):
        return node.text()
    fields = node.fields("call", "arguments", "output")
    if fields.keys() == {"output"}:
        return json_text(fields["output"].value())
    if "call" not in fields or "output" in fields:
        raise node.fault("A reply is text, a 'call' with its 'arguments', or an 'output'.")
    arguments = fields["arguments"].entries() if "arguments" in fields else {}
    return ToolCall(fields["call"].text(), {key: n.value() for key, n in arguments.items()})
