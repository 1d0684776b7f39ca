"""From what is typed to commands and runs: one at a time, and none of it ever lost."""

import asyncio
import os
from functools import partial
from pathlib import Path

from prompt_toolkit.formatted_text import AnyFormattedText

from ergo_agent.views.literal import Row, literal
from ergo_runtime import __version__, events
from ergo_runtime.engine.tree import Approver
from ergo_runtime.errors import ErgoError, InputError
from ergo_runtime.messages import Image
from ergo_runtime.run import Run
from ergo_runtime.sessions.session import UNDER_WAY
from ergo_runtime.status import EXIT_CODES

from ..following import stop_on_signals, until_later
from ..views.asking import decide
from .commands import Command, displaced_templates
from .completion import ChatCompleter
from .conversation import Conversation
from .history import FolderHistory
from .lookup import Commands
from .mcp import prompt_choices
from .mentions import FileIndex, caution, mentioned
from .outbox import Outbox
from .recap import recap
from .screen import Screen
from .status import status_line

_SEND_IT = "Send what it holds to the model? y, or n for its name only: "


class _Unfinished(Exception):
    """A run did not complete, so what waited for it goes back to the editor."""

    def __init__(self, result: events.Result) -> None:
        self.result = result


class Chat:
    def __init__(self, talk: Conversation, attachments: list[Path]) -> None:
        self.talk, self._attachments = talk, attachments
        self.commands, files = Commands(talk), FileIndex(talk.workspace)
        completer = ChatCompleter(self.commands.choices, files, partial(prompt_choices, talk))
        history = FolderHistory(talk.host.home.state, talk.host.project.folder)
        self.screen = Screen(self, completer, history)
        self.scene = self.screen.scene
        self._outbox = Outbox()
        self._work: asyncio.Task[None] | None = None
        self._asides: set[asyncio.Task[None]] = set()
        self._run: Run | None = None
        self._unanswered = ""
        """What was typed, until it has had its effect."""
        self._signalled = False

    async def main(self, prompt: str | None) -> int:
        """Gives the exit code."""
        stop_on_signals(self._on_signal)
        folder = self.talk.host.project.folder
        self.say(f"Ergo {__version__} in {folder} · /help lists commands and keys", "dim")
        self.commands.by_name |= (displaced := displaced_templates(self.talk))
        for name in displaced:
            self.say(f"/{name.partition(':')[2]} is a command, so your template is {name}.", "dim")
        await self.show_past(hint=not prompt)
        self.screen.flush()
        if prompt and prompt.strip():
            asyncio.get_running_loop().call_soon(lambda: self.submit(prompt, follow_up=False))
        try:
            with self.screen.strays.caught():
                await self.screen.run()
        finally:
            self.interrupt()
            if self._work:
                await asyncio.wait([self._work])
            await self.talk.runtime.aclose()
        if self.screen.take_draft().strip():
            self.say("What you had typed is kept: press Up in the next chat.", "dim")
        if self.talk.session:
            self.scene.gap()
            self.say(f"Come back with `ergo chat --session {self.talk.session}`.", "dim")
        self.screen.flush()
        return EXIT_CODES["cancelled"] if self._signalled else 0

    @property
    def busy(self) -> bool:
        return self._work is not None

    def submit(self, text: str, *, follow_up: bool) -> None:
        if self._work is None:
            self._work = asyncio.create_task(self._take_turns(text))
            self._work.add_done_callback(self._rest)
            return
        command, argument = self.commands.find(text)
        if command and command.at_once:
            self._asides.add(aside := asyncio.create_task(self._run_aside(command, argument)))
            aside.add_done_callback(self._asides.discard)
        elif self._run and not (command or any(mentioned(text, self.talk.workspace))):
            self._outbox.send(self._run, text, follow_up=follow_up)
        else:  # a run's inbox takes only text
            self._outbox.hold(text)

    def interrupt(self) -> None:
        if self._run:
            self._run.cancel()
        elif self._work:
            self._work.cancel()

    def quit(self) -> None:
        self.screen.close()

    def waiting_lines(self) -> list[str]:
        return self._outbox.lines()

    def status(self, columns: int) -> AnyFormattedText:
        hint = "Esc interrupts" if self.busy else "/help"
        steering = "Enter steers, Tab queues, " if self._run else ""
        return status_line(self.talk, steering + hint, columns)

    def say(self, text: str, style: str = "") -> None:
        self.scene.say(text, style)

    async def show_past(self, *, hint: bool = False) -> None:
        if self.talk.session:
            recap(await self.talk.store.read(self.talk.session), self.scene)
        if hint and self.talk.outcome in UNDER_WAY:
            self.say("Its last run has not ended. /resume goes on with it.", "yellow")

    async def send(self, text: str, *, served: list[Image] | None = None) -> None:
        """Run a prompt, with the files that it mentions or, if a server wrote it, its images."""
        if self.talk.outcome == "paused":  # but another process may have answered
            await self.talk.take_stock()
        if self.talk.outcome == "paused":
            fix = "Answer it first with /resume, or leave it behind with /fork or /new."
            raise InputError("A request of the last run waits for you.", fix)
        paths = list(dict.fromkeys(mentioned(text if served is None else "", self.talk.workspace)))
        files = [*map(str, self._attachments), *[p for p in paths if await self._may_attach(p)]]
        try:
            run = self.talk.start(
                text, [*(served or ()), *files], self._approver(), literal=served is not None
            )
        except InputError as error:
            if unfit := [path for path in self._attachments if str(path) == str(error.path)]:
                self._attachments.remove(unfit[0])  # or it would block every prompt
                self.say(f"{unfit[0].name} is no longer attached.", "yellow")
            raise
        self._attachments = []
        for path in files:
            self.say(f"+ {self.talk.workspace.shorten(path)}", "dim")
        await self._follow(run)

    async def go_on(self) -> None:
        """With the session's paused, stopped or crashed run."""
        self._unanswered = ""
        await self._follow(await self.talk.resume(self._approver()))

    async def _run_aside(self, command: Command, argument: str) -> None:
        try:
            await command.run(self, argument)
        except ErgoError as error:
            self.say(f"error: {error}", "red")

    async def _take_turns(self, text: str) -> None:
        while text:
            self._unanswered = "" if text.strip() in self.commands.by_name else text
            self.scene.add_prompt(text)
            try:
                await self._carry_out(text)
                self._unanswered = ""
            except _Unfinished as unfinished:
                return self._explain(unfinished.result)
            except asyncio.CancelledError:
                return self.say("Interrupted.", "yellow")
            except Exception as error:  # no fault ends the chat
                kind = "" if isinstance(error, ErgoError) else f"{type(error).__name__}: "
                return self.say(f"error: {kind}{error}", "red")
            finally:
                await self.talk.take_stock()
            text = self._outbox.take_next()
        return None

    def _explain(self, result: events.Result) -> None:
        if result.status == "cancelled":
            self._unanswered = ""  # it is in the session, and Up brings it back
            self.say("Interrupted.", "yellow")
        elif result.status == "paused":
            self.say("Paused. /resume asks again, and `ergo approvals` lists it too.", "yellow")
        else:
            word = "error" if result.status == "failed" else result.status
            self.say(f"{word}: {result.error}", "red")
        if result.retry_at:
            self.say("Then go on with /resume.", "yellow")
        elif result.error_code == "budget":
            self.say("A new prompt, such as 'go on', has the whole budget again.", "yellow")

    async def _carry_out(self, text: str) -> None:
        command, argument = self.commands.find(text)
        if command:
            await command.run(self, argument)
        elif self.talk.external and text.startswith("//"):  # its command, with a name of ours
            await self.send(text[1:])
        else:
            await self.send(text)

    def _rest(self, _: object) -> None:
        self._work = None
        self.screen.give_back(*filter(None, [self._unanswered]), *self._outbox.take_all())

    async def _follow(self, run: Run) -> None:
        self._run = run
        try:
            async for event in run:
                self.talk.note(event)
                self.scene.show(event)
                if isinstance(event, events.MessageDelivered):
                    self._outbox.delivered(event.message_id)
                elif isinstance(event, events.Replied):
                    self._unanswered = ""
        finally:
            self._run = None
            run.cancel()
            self.scene.end()
            await asyncio.shield(self._outbox.recall(self.talk.store, run.session_id))
        if (result := await run).status != "completed":
            raise _Unfinished(result)

    def _approver(self) -> Approver:
        async def ask(approval: events.Approval) -> events.Decision | None:
            self.scene.asking(approval)
            with self.screen.dialog() as dialog:
                return await decide(approval, dialog)

        return until_later(ask)

    async def _may_attach(self, path: str) -> bool:
        workspace = self.talk.workspace
        if not (reason := caution(path, workspace, self.talk.gate())):
            return True
        with self.screen.dialog() as dialog:
            name = workspace.shorten(os.path.realpath(path))
            dialog.put([Row("", literal(f"{name} {reason}."), "bold yellow", prose=True)])
            answer = await dialog.read(_SEND_IT)
        return (answer or "").strip().lower() in ("y", "yes")

    def _on_signal(self) -> None:
        self._signalled = True
        self.quit()
