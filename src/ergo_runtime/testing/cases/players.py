"""Who takes the model's part in a case, and the human's."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from msgspec.structs import replace

from ...engine.tree import Aborted
from ...events import Approval, Decision
from ...messages import AssistantMessage, Text, Thinking, ToolCall
from ...providers.model import Deltas, Model, Request
from ...resources.profile import Profile
from ...schema_check import misfit
from ...text import json_text
from . import Case, Reply
from .expectations import Failure
from .matching import shown
from .scratch import Scratch
from .trace import Call, Trace

if TYPE_CHECKING:
    from ...binding import Resolve


class Player(ABC):
    """A model for one run of one case."""

    def __init__(self, case: Case, trace: Trace, scratch: Scratch) -> None:
        self.case, self.trace, self.scratch = case, trace, scratch
        self.faults: list[Failure] = []
        self.routes: dict[str, tuple[str | Model | None, str | None]] = {}
        """The model and region that the host's code chose for an agent. Only for a live run."""

    def without_region(self, profile: Profile) -> Profile:
        self.routes[profile.name] = None, profile.region
        return replace(profile, region=None)

    def intercept(self, resolve: "Resolve | None") -> "Resolve | None":
        """A model that the host binds to an agent would outrank this one, and be called."""
        if resolve is None:
            return None
        from ...binding import Binding

        def instructions_only(profile: Profile, deps: Any) -> Binding:
            chosen = resolve(profile, deps) or Binding()
            _, region = self.routes.get(profile.name, (None, None))
            self.routes[profile.name] = chosen.model, chosen.region or region
            return Binding(instructions=chosen.instructions)

        return instructions_only

    @abstractmethod
    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage: ...

    def left_over(self) -> Iterator[Failure]:
        return iter(())

    def give_up(self, message: str) -> NoReturn:
        """Ends the whole run: a caller could take a delegate's failure in its stride."""
        if not self.trace.cut_short:
            self.faults.append(Failure(self.case.line, message))
        self.trace.cut_short = True
        raise Aborted("The case has no reply to give.", "test")


class ScriptPlayer(Player):
    """Each task takes its agent's next replies up to an answer, so parallel tasks never mix."""

    def __init__(self, case: Case, trace: Trace, scratch: Scratch) -> None:
        super().__init__(case, trace, scratch)
        self._free = {agent: list(replies) for agent, replies in (case.replies or {}).items()}
        self._taken: dict[int, deque[Reply]] = {}

    async def reply(self, request: Request, deltas: Deltas) -> AssistantMessage:
        own = self._taken.setdefault(request.thread, deque())
        if not own:
            own.extend(self._take(request))
        if not own:
            task = shown(self.trace.threads[request.thread].task)
            self.give_up(f"{request.agent} has no reply left, on the task {task}.")
        local = self.scratch.local
        blocks: list[Text | Thinking | ToolCall] = [
            Text(local(part))
            if isinstance(part, str)
            else ToolCall(part.name, local(part.arguments))
            for part in own.popleft().parts
        ]
        return AssistantMessage(blocks, model="scripted/model")

    def _take(self, request: Request) -> list[Reply]:
        name = "" if "" in self._free and not request.thread else request.agent.lower()
        free, task = self._free.get(name, []), self.trace.threads[request.thread].task
        wanted = next((r.task for r in free if r.task and r.task.fits(task)), None)
        taken = []
        for reply in (reply for reply in free if reply.task is wanted):
            taken.append(reply)
            if all(isinstance(part, str) for part in reply.parts):
                break
        gone = set(map(id, taken))
        free[:] = [reply for reply in free if id(reply) not in gone]
        return taken

    def left_over(self) -> Iterator[Failure]:
        queues = [*self._free.values(), *self._taken.values()]
        lines = sorted(reply.line for queue in queues for reply in queue)
        if len(lines) != (expected := self.case.expect.unused_replies):
            message = f"Replies that were never asked for: {len(lines)}, not {expected}."
            fix = "If that is meant, expect 'unused-replies'."
            yield Failure(lines[0] if lines else self.case.line, f"{message} {fix}")


class Human:
    """Uses each decision and answer once. A request that has none is left waiting."""

    def __init__(self, case: Case, scratch: Scratch) -> None:
        self._rulings, self._answers = list(case.decisions), list(case.answers)
        self._scratch = scratch
        self._misfits: list[Failure] = []

    async def __call__(self, approval: Approval) -> Decision | None:
        arguments = self._scratch.portable(approval.arguments)
        call = Call(approval.tool, arguments, approval.agents[-1], 0, 0, True)
        for ruling in self._rulings:
            if ruling.call.fits(call) and not (approval.question and ruling.approved):
                self._rulings.remove(ruling)
                return Decision(ruling.approved, ruling.reason)
        if (question := approval.question) is None:
            return None
        asked = self._scratch.portable(question.prompt or json_text(question.schema))
        answer = next((a for a in self._answers if not a.question or a.question.fits(asked)), None)
        if answer is None:
            return None
        self._answers.remove(answer)
        if fault := misfit(answer.value, question.schema):
            self._misfits.append(Failure(answer.line, f"The question can't take this: {fault}."))
            return None
        return Decision(True, answer=answer.value)

    def left_over(self) -> Iterator[Failure]:
        yield from self._misfits
        for ruling in self._rulings:
            yield Failure(ruling.call.node.line, f"Nobody was asked to decide on {ruling.call}.")
        for answer in self._answers:
            yield Failure(answer.line, "No question was asked that this answers.")
