"""A session whose calls are plain functions, recorded as the runtime records them."""

import asyncio
import os
import stat
from contextlib import contextmanager

from ergo_runtime.checkpoints import Checkpoints
from ergo_runtime.checkpoints.undo import undo
from ergo_runtime.messages import AssistantMessage, ToolCall
from ergo_runtime.permissions.workspace import Workspace
from ergo_runtime.sessions import entries
from ergo_runtime.sessions.file_store import FileStore
from ergo_runtime.sessions.opening import open_journal

from .kit import play, write_agent


class Desk:
    def __init__(self, workspace):
        self.folder, self.state = workspace, workspace.parent / "state"
        self.workspace, self.root = Workspace(str(workspace)), workspace.parent / "root"
        self.store = FileStore(self.state / "sessions")
        self.checkpoints = Checkpoints(self.state / "checkpoints")
        self.session = None
        write_agent(self.root, "agent", tools="read, write, edit, bash")

    def run(self, *script, **settings):
        settings |= {"store": self.store, "checkpoints": self.checkpoints.folder}
        script = script[0] if script and isinstance(script[0], dict) else [*script, "Done."]
        played = play(self.root, script, session=self.session, **settings)
        self.session = played.result.session_id
        return played

    def begin(self, paths=None):
        if not self.session:
            self.run()
        paths = paths and [str(self.folder / path) for path in paths]
        return self.started(self.checkpoints.before(self.session, self.workspace, paths))

    def started(self, before):
        self._record(entries.MessageAdded(AssistantMessage([ToolCall("act", {}, before)])))
        self._record(entries.ToolStarted(before, "reversible", checkpoint=before))
        return before

    def end(self, before):
        change = self.checkpoints.after(self.session, self.workspace, before)
        self._record(entries.FilesChanged(before, change))
        return change

    @contextmanager
    def call(self, *paths):
        """Of a file tool, or with no paths of a sandboxed command."""
        before = self.begin(paths or None)
        yield
        self.end(before)

    def undo(self, **options):
        return asyncio.run(undo(self.store, self.checkpoints, self.session, **options))

    def put(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(os.fsencode(content))

    def _record(self, entry):
        async def main():
            async with open_journal(self.store, self.session, lambda _: None, None) as journal:
                await journal.record(journal.session.main, entry)

        asyncio.run(main())


def picture(folder):
    """All that undo promises to restore."""
    seen = {}
    for path in [folder, *folder.rglob("*")]:
        mode = path.lstat().st_mode
        content = path.read_bytes() if stat.S_ISREG(mode) else None
        link = os.readlink(path) if stat.S_ISLNK(mode) else None
        seen[str(path.relative_to(folder))] = (oct(mode), content, link)
    return seen


def left(report):
    return {path.path: path.reason for path in report.left}
