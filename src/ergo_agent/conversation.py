"""What the next prompt will run with, and what the session has used so far."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from inspect import getdoc
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ergo_runtime import events
from ergo_runtime.checkpoints import Checkpoints
from ergo_runtime.checkpoints.undo import undo
from ergo_runtime.compaction import compact, context_use
from ergo_runtime.engine.tree import Approver
from ergo_runtime.errors import ErgoError, InputError
from ergo_runtime.messages import AssistantMessage, Image, Usage
from ergo_runtime.permissions.gate import Gate
from ergo_runtime.permissions.policy import Mode, stricter
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.resources.commands import visible_skills
from ergo_runtime.resources.root import Root
from ergo_runtime.resources.team import find_profile
from ergo_runtime.run import Run
from ergo_runtime.runtime import Runtime
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.sessions.opening import change_mode, open_journal
from ergo_runtime.sessions.session import PLAN_TOOL, PROGRAM, UNDER_WAY, Session
from ergo_runtime.status import Outcome

from .host import Host
from .settings import Settings, budget_of, policy_of
from .views.undoing import report_lines

MODES = {
    "plan": "Only read",
    "default": "Ask before any change",
    "acceptEdits": "Edit files and run sandboxed commands unasked",
    "propose": "Like acceptEdits, but keep a proposal in place of asking",
    "bypassPermissions": "Never ask",
}


class Bill(NamedTuple):
    known: float = 0
    unpriced: bool = False
    """Whether the cost of some request is missing from it."""

    def plus(self, request: AssistantMessage | entries.Spent) -> "Bill":
        if request.model == PROGRAM:  # no model was asked
            return self
        return Bill(self.known + (request.cost or 0), self.unpriced or request.cost is None)


class _Counted(NamedTuple):
    """What a log came to, up to this byte."""

    session: str | None = None
    offset: int = 0
    bill: Bill = Bill()


class Conversation(ABC):
    host: Host
    runtime: Runtime
    agent: str

    def __init__(self, settings: Settings, store: FileStore) -> None:
        self.settings, self.store = settings, store
        self.session: str | None = None
        self.model: str | None = None
        self.planning = False
        """Until a plan is accepted, however many prompts that takes."""
        self.outcome = self.next_model = ""
        """The status of the session's last run, and the entry agent's model for the next."""
        self.tokens, self.window = 0, 0
        self.external = False
        self.external_commands: dict[str, str] = {}
        self._commands: dict[str, dict[str, str]] = {}
        """Those that each external agent has last reported."""
        self.bill, self._counted = Bill(), _Counted()
        self.running_model = self.running_mode = ""
        """Of the run that is going, which may be a recorded one or have fallen back."""
        self._going: tuple[Run, Mode] | None = None
        """The latest run, and the mode that it began in."""

    @abstractmethod
    async def launch(self, session: str | None) -> tuple[Host, Runtime, str]:
        """The last of the three is the entry agent."""

    async def open(self, session: str | None) -> None:
        """Take up a session's agent and model. The mode and rules of this chat stay."""
        earlier = getattr(self, "runtime", None)
        host, runtime, agent = await self.launch(session)
        find_profile(agent, host.roots)
        past = Session(await self.store.read(session)) if session else None
        remembered = Settings(model=past.spec.model or None if past and past.run_id else None)
        layers = host.layers(self.settings, remembered)
        self.model = self.first_model = host.model(layers, agent)[0]
        self.host, self.runtime, self.agent, self.session = host, runtime, agent, session
        self.planning = bool(past and past.planning)
        if past and past.main.commands:
            self._commands[past.main.name] = past.main.commands
        self._session_denials = past.spec.policy.deny if past and past.run_id else ()
        private = [str(path.resolve()) for path in host.home.private]
        self.workspace = Workspace(str(host.project.folder), private=private)
        if earlier:
            await earlier.aclose()
        else:
            self.policy = policy_of(layers)
        await self.take_stock()

    def start(
        self,
        text: str,
        files: Sequence[str | Path | Image],
        approver: Approver,
        *,
        literal: bool = False,
    ) -> Run:
        run = self.runtime.start(
            self.agent,
            text,
            model=self.model,
            policy=self.policy,
            plan=self.planning,
            session=self.session,
            attachments=files,
            literal=literal,
            approver=approver,
        )
        self._going, self.running_mode = (run, self.policy.mode), self.policy.mode
        return run

    async def set_mode(self, mode: Mode) -> str:
        """Also for a run that has not ended. Gives a remark if that one stays stricter."""
        self.policy, held = replace(self.policy, mode=mode), mode
        if self._going and not self._going[0].task.done():
            run, began = self._going
            self.running_mode = held = stricter(began, mode)
            await run.set_mode(mode)
        elif self.session and self.outcome in UNDER_WAY:
            async with open_journal(self.store, self.session, lambda _: None, None) as journal:
                await change_mode(journal, mode)
                held = journal.session.mode if journal.session.outcome.status in UNDER_WAY else mode
        return "" if held == mode else f"This run stays in {held}. The next prompt has {mode}."

    def gate(self) -> Gate:
        """With the deny rules that the next run will have."""
        policy = replace(self.policy, deny=(*self.policy.deny, *self._session_denials))
        return Gate(policy, self.workspace, find_profile(self.agent, self.host.roots)[1])

    async def resume(
        self, approver: Approver, decisions: Mapping[str, events.Decision] | None = None
    ) -> Run:
        session = self.session or ""
        past, budget = Session(await self.store.read(session)), budget_of([self.settings])
        run = self.runtime.resume(session, decisions, budget=budget, approver=approver)
        self._going = run, past.spec.policy.mode
        self.running_mode = mode = stricter(past.mode, self.policy.mode)
        await run.set_mode(mode)
        return run

    def begun(self) -> str:
        """The session, for a command that needs one."""
        if not self.session:
            raise InputError("This session is still empty.", "Send a prompt first, or /resume one.")
        return self.session

    async def compact(self, instructions: str) -> str:
        done = await compact(self.runtime, self.begun(), instructions, model=self.model)
        await self.take_stock()
        return f"The context went from {done.tokens_before:,} to {self.tokens:,} tokens."

    async def undo(self, scope: str) -> str:
        if scope.lower() not in ("", "turn", "run"):
            raise InputError(f"/undo doesn't take '{scope}'.", "Type /undo, or /undo turn.")
        checkpoints, turn = Checkpoints(self.host.home.checkpoints), scope.lower() == "turn"
        report = await undo(self.store, checkpoints, self.begun(), scope="turn" if turn else "run")
        return "\n".join(report_lines(report))

    def note(self, event: events.Event) -> None:
        match event:
            case events.RunStarted() | events.RunResumed():
                self.session = event.session_id
            case events.ModelChanged():
                self.running_model = event.model
            case events.ApprovalDecided(rules=rules) if rules:
                allow = tuple(dict.fromkeys((*self.policy.allow, *rules)))
                self.policy = replace(self.policy, allow=allow)
            case events.ToolStarted(thread=0, call=call) if call.name == PLAN_TOOL:
                self.planning = False
            case events.Reported(report=events.Commands(commands=commands)):
                self._commands[event.agents[-1]] = commands
            case events.Replied(message=reply):
                self.bill = self.bill.plus(reply)
                if reply.usage and not event.thread:
                    self.tokens = reply.usage.total

    async def take_stock(self) -> None:
        """From the log, which also has the summaries and the requests that broke off."""
        self.running_model = self.running_mode = ""
        self.window = 0
        with suppress(ErgoError):  # the next prompt will say what is wrong
            profile = find_profile(self.agent, self.host.roots)[1]
            self.external, self.next_model = bool(profile.external), "its own model"
            self.external_commands = self._commands.get(profile.name, {})
            if not self.external:
                self.next_model = profile.route(self.model) or ""
                self.window = self.runtime.context_window(self.next_model) or 0
        if self._counted.session != self.session:
            self._counted, self.tokens, self.outcome = _Counted(self.session), 0, ""
        self.bill = self._counted.bill
        if self.session:
            with suppress(ErgoError):
                await self._catch_up(self.session)

    async def _catch_up(self, session: str) -> None:
        """After an ordinary run, only the entries that it added are read."""
        added, offset = self.store.tail(session, self._counted.offset)
        for entry in added:
            spent = entry.message if isinstance(entry, entries.MessageAdded) else entry
            if isinstance(spent, AssistantMessage | entries.Spent):
                self.bill = self.bill.plus(spent)
        self._counted = _Counted(session, offset, self.bill)
        match added[-2:]:
            case [
                entries.MessageAdded(thread=0, message=AssistantMessage(usage=Usage() as usage)),
                entries.StatusChanged(outcome=Outcome(status="completed")),
            ] if usage.total > usage.output:  # some servers send zeros
                self.outcome, self.tokens = "completed", usage.total
            case [_, *_]:
                self.outcome = Session(await self.store.read(session)).outcome.status
                self.tokens = 0 if self.external else (await context_use(self.runtime, session))[0]


def own_prompts(talk: Conversation, *, untrusted: bool = False) -> dict[str, str]:
    """The user's templates and skills, and extensions' commands, which the runtime expands."""
    if talk.external:  # it gets a prompt as it is typed
        return {f"/{name}": text for name, text in talk.external_commands.items()}
    return prompts_in([r for r in talk.host.roots if r.trusted or untrusted], talk.runtime)


def prompts_in(roots: Sequence[Root], runtime: Runtime) -> dict[str, str]:
    """Each one's description, by its `/name`."""
    templates = (item for root in reversed(roots) for item in root.templates.usable.values())
    found = {f"/{template.name}": template.description for template in templates}
    if added := runtime.extensions:
        found |= {
            c.name: getdoc(c.function) or f"From {c.extension}" for c in added.commands.values()
        }
    return found | {f"/skill:{skill.name}": skill.description for skill in visible_skills(roots)}
