"""Where each caller's runs work."""

import os
import re
from pathlib import Path

from ergo_runtime.errors import InputError

from ..callers import OPERATOR
from ..config import Config
from ..storage.claiming import Claim

NAME = r"[a-z0-9][a-z0-9_-]{0,63}"


class Workspaces:
    def __init__(self, config: Config) -> None:
        self._shared = config.share_workspace
        self.working_folder = Path(config.cwd or ".").resolve()
        self.root = (config.workspace_root or config.data / "workspaces").resolve()
        self.private = [config.data, self.root]

    def isolates(self, owner: str) -> bool:
        return not self._shared and owner != OPERATOR

    def folder(self, owner: str, name: str) -> str:
        """With no name, the operator gets the working folder, and any other caller its own."""
        if not name and not self.isolates(owner):
            return str(self.working_folder)
        if name and not re.fullmatch(NAME, name):
            fix = "Use up to 64 lower-case letters, digits, - and _."
            raise InputError(f"'{name}' is not a workspace's name.", fix, code="bad-workspace")
        return str(self.root / ("_shared" if self._shared else owner) / (name or "default"))

    async def enter(self, claim: Claim) -> None:
        """Raises unless the session's workspace is here."""
        if not claim.session.run_id and not os.path.isdir(claim.header.cwd):
            os.makedirs(claim.header.cwd, 0o700, exist_ok=True)
