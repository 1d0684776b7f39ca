"""One session: its turns, one at a time, and how each ends."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from acp import RequestError

from ergo_runtime import events
from ergo_runtime.errors import ErgoError, InputError, SessionBusy
from ergo_runtime.events import Approval, Decision, Result
from ergo_runtime.messages import Image
from ergo_runtime.run import Run
from ergo_runtime.sessions.entries import FORMAT_VERSION, Header
from ergo_runtime.sessions.session import UNDER_WAY, Session

from ..conversation import MODES
from ..mcp_setup.prompts import expand_prompt, is_prompt_command
from .asking import Interview, Withdrawn, ask_by_form, ask_permission, ask_to_go_on
from .commands import available_commands, carry_out, command_in
from .editor import Editor
from .launching import EditorConversation
from .prompts import Prompt
from .transcript import Transcript
from .turns import END_TURN, Turn, response_to
from .wire import Json

_OFFERED_MODES = ("plan", "default", "acceptEdits")
_PAUSE_SECONDS = 1


class EditorSession:
    def __init__(self, editor: Editor, talk: EditorConversation) -> None:
        self.id, self.talk, self._editor = editor.session, talk, editor
        self.transcript = Transcript(editor, talk.workspace)
        self._modes = [m for m in MODES if m in _OFFERED_MODES or m == talk.policy.mode]
        self.turns: set[Turn] = set()
        self._one_at_a_time = asyncio.Lock()
        self._prompted: Turn | None = None
        self._interview: Interview | None = None

    def modes(self) -> Json:
        modes = [{"id": mode, "name": mode, "description": MODES[mode]} for mode in self._modes]
        return {"currentModeId": self.talk.policy.mode, "availableModes": modes}

    async def set_mode(self, wanted: str) -> None:
        mode: Any = wanted
        if mode not in self._modes:
            offered = ", ".join(self._modes)
            fix = f"Choose {offered}. Any other needs --permission-mode at the start."
            raise InputError(f"The mode '{mode}' is not offered.", fix)
        self._editor.update("current_mode_update", currentModeId=mode)
        try:
            remark = await self.talk.set_mode(mode)
        except SessionBusy:
            remark = "Another process is at work in this session, and keeps its own mode."
        if remark:
            self.transcript.remark(remark)

    def introduce(self) -> None:
        """Once the client knows the session."""
        commands = available_commands(self.talk)
        self._editor.update("available_commands_update", availableCommands=commands)
        if self.talk.session:
            self._report_usage()
        if self.talk.outcome in ("running", "paused"):
            self._begin(self._take_up)

    async def prompt(self, prompt: Prompt) -> Json:
        if self._prompted in self.turns and not (self._prompted and self._prompted.cancelled):
            raise InputError("This session is still at work on a prompt.", "Wait, or cancel it.")
        for turn in self.turns:
            if not turn.run:  # an offer to take a run up, which the client may never have shown
                turn.cancel()
        self._prompted = self._begin(lambda turn: self._answer(prompt, turn))
        return await self._prompted.response()

    def cancel(self) -> None:
        for turn in self.turns:
            turn.cancel()

    async def close(self) -> None:
        """A run that only waits for the user is left paused. Any other is cancelled."""
        for turn in list(self.turns):
            if turn.leave_open():
                await asyncio.wait([turn.task], timeout=_PAUSE_SECONDS)
        self.cancel()
        if self.turns:
            await asyncio.wait([turn.task for turn in self.turns])
        await self.talk.runtime.aclose()

    def _begin(self, work: Callable[[Turn], Awaitable[Json]]) -> Turn:
        async def in_order(turn: Turn) -> Json:
            async with self._one_at_a_time:
                return await work(turn)

        self.turns.add(turn := Turn(in_order))
        turn.task.add_done_callback(lambda _: self.turns.discard(turn))
        return turn

    async def _answer(self, prompt: Prompt, turn: Turn) -> Json:
        talk = self.talk
        while talk.warnings:
            self.transcript.warn(talk.warnings.pop(0))
        command, text = command_in(prompt.text)
        if command == "resume":
            talk.begun()
            return self._conclude(await self._resume(turn))
        plans = command == "plan" and bool(text)
        if command and not plans:
            self.transcript.say(await carry_out(talk, command, text))
            if command == "compact":
                self._report_usage()
            return END_TURN
        talk.planning |= plans
        if waiting := await self._waiting():
            if self._interview and self._interview.approval in waiting:
                if not (decision := self._interview.take(text)):
                    self.transcript.say(self._interview.next_question())
                    return END_TURN
                decisions = {self._interview.approval.id: decision}
                return self._conclude(await self._resume(turn, decisions))
            if (result := await self._resume(turn)).status != "completed" or turn.cancelled:
                self.transcript.warn("Your message was not sent: the run before it did not end.")
                return self._conclude(result)
            talk.planning |= plans  # accepting an older plan has cleared it
        return self._conclude(await self._follow(await self._start(text, prompt, turn), turn))

    async def _start(self, text: str, prompt: Prompt, turn: Turn) -> Run:
        """The log is made only now, or `--continue` would find sessions that were merely opened."""
        talk, store = self.talk, self.talk.store
        images: list[Image] = []
        if served := is_prompt_command(text):
            text, images = await expand_prompt(talk.host, talk.runtime, text)
        if is_first := not talk.session:
            cwd = talk.workspace.root
            header = Header(format="ergo", version=FORMAT_VERSION, id=self.id, cwd=cwd)
            await store.release(await store.create(header))
        talk.session = self.id
        approver = partial(self._approve, turn=turn)
        try:
            with prompt.attachments() as files:
                return talk.start(text, [*images, *files], approver, literal=served)
        except ErgoError:
            if is_first:
                talk.session = None
                await store.delete(self.id)
            raise

    async def _resume(self, turn: Turn, decisions: dict[str, Decision] | None = None) -> Result:
        run = await self.talk.resume(partial(self._approve, turn=turn), decisions)
        return await self._follow(run, turn)

    async def _follow(self, run: Run, turn: Turn) -> Result:
        turn.run, show = run, self.transcript.show
        try:
            async for event in run:
                show(event)
                if type(event) is not events.TextDelta:
                    self.talk.note(event)
                    if isinstance(event, events.Replied) and event.message.usage:
                        self._report_usage()
        finally:
            run.cancel()
            await asyncio.wait([run.task])
            turn.run = None
            await self.talk.take_stock()
        self._report_usage()
        return await run

    def _conclude(self, result: Result) -> Json:
        if self._ask_in_words(result.approvals):
            return END_TURN
        response = response_to(result)
        if result.status in ("stopped", "refused"):
            self.transcript.warn(result.error or result.status)
        return response

    def _ask_in_words(self, waiting: list[Approval]) -> bool:
        if question := next((each for each in waiting if each.question), None):
            self._interview = Interview(question)
            self.transcript.say(self._interview.next_question())
        return question is not None

    async def _waiting(self) -> list[Approval]:
        """From the log, since another process may have answered."""
        if self.talk.outcome not in UNDER_WAY:
            return []
        return Session(await self.talk.store.read(self.id)).approvals

    async def _approve(self, approval: Approval, turn: Turn) -> Decision | None:
        await asyncio.sleep(0)  # let the updates before the request go out
        if approval.question and not self._editor.has_forms:
            return None
        ask = ask_by_form if approval.question else ask_permission
        try:
            return await turn.ask(ask(self._editor, self.transcript.calls, approval))
        except Withdrawn:
            turn.cancel()
            await asyncio.Future()  # until the cancellation arrives, or the run would pause
        except RequestError as error:
            self.transcript.remark(f"The editor could not ask you: {error}")
        return None

    async def _take_up(self, turn: Turn) -> Json:
        """Opening a session runs nothing until the user has said so."""
        store, decisions = self.talk.store, {}
        try:
            await store.release(await store.acquire(self.id))
            if not (waiting := await self._waiting()):
                if not await ask_to_go_on(self._editor):
                    return END_TURN
            elif decision := await self._approve(waiting[0], turn):
                decisions = {waiting[0].id: decision}
            else:
                self._ask_in_words(waiting)
                return END_TURN
            return self._conclude(await self._resume(turn, decisions))
        except SessionBusy:
            self.transcript.warn("Another process is at work in this session.")
        except (ErgoError, RequestError) as error:
            self.transcript.warn(str(error))
        return END_TURN

    def _report_usage(self) -> None:
        talk = self.talk
        if talk.window:
            cost = None if talk.bill.unpriced else {"amount": talk.bill.known, "currency": "USD"}
            self._editor.update("usage_update", used=talk.tokens, size=talk.window, cost=cost)
