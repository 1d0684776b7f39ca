"""What files were before a call changed them, kept so that the change can be undone."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..permissions.workspace import Workspace

__all__ = ["Checkpoints"]


class Checkpoints:
    """Its methods block, may be called from many threads and processes, and raise `ToolError`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.realpath(folder))

    def before(self, session_id: str, workspace: "Workspace", paths: Sequence[str] | None) -> str:
        """Keep these resolved paths, or the whole workspace, durably. Gives a reference."""
        from . import recording, tidying
        from .vault import folder_for, open_vault

        folder = folder_for(self.folder, workspace.root)
        reference = f"{folder.name}-{os.urandom(6).hex()}"
        with open_vault(folder, create=True) as vault:
            tidied = tidying.tidy_if_due(vault, may_be_slow=paths is None)
        if tidied:
            tidying.drop_abandoned(self.folder)
        with open_vault(folder, create=True) as vault:
            recording.begin(vault, reference, session_id, workspace, paths)
        return reference

    def after(self, session_id: str, workspace: "Workspace", before: str) -> str | None:
        """Note what has changed since `before`. Gives a reference to it, or None for nothing.

        Call it as soon as the call ends, and never after a crash: whatever differs by then is
        taken for the call's work.
        """
        from . import recording
        from .vault import folder_of, open_vault

        with open_vault(folder_of(self.folder, before)) as vault:
            return before if recording.end(vault, before, session_id, workspace) else None

    def forget(self, session_id: str) -> None:
        """Delete all that is kept for this session alone."""
        from . import tidying

        tidying.forget(self.folder, session_id)
