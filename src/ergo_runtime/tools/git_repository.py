"""Running git so that it writes nothing and starts no program that a configuration names."""

import os
import re
from typing import TYPE_CHECKING, Self

from ..errors import ToolError
from .context import ToolContext
from .processes import find_program, running

if TYPE_CHECKING:
    from ..permissions.sandbox.confinement import Confinement

_MAX_OUTPUT_BYTES = 32 * 2**20

_ENVIRONMENT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # for a git that doesn't know the one above
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_SETTINGS = (
    "core.fsmonitor=",  # not `false`, which an older git would run as a program
    f"core.hooksPath={os.devnull}",
    "core.quotePath=false",
    "diff.autoRefreshIndex=false",
    "diff.renameLimit=1000",
    "log.follow=false",
    "log.showSignature=false",
    "status.submoduleSummary=false",
    "submodule.recurse=false",
)


class Repository:
    """The repository around the workspace. Commands run in the workspace."""

    def __init__(self, context: ToolContext, sandbox: "Confinement | None") -> None:
        program = find_program("git", context.env, outside=context.workspace.root)
        if program is None:
            raise ToolError("git is not installed.", "Use the file tools instead.")
        self._argv = [program, "--no-pager", *(word for s in _SETTINGS for word in ("-c", s))]
        self._argv[:0] = sandbox.argv if sandbox else ()
        self._folder, self._sandbox = context.workspace.root, sandbox
        env = sandbox.env if sandbox else context.env
        self._env = {k: v for k, v in env.items() if not k.startswith("GIT_")}
        self._env |= _ENVIRONMENT
        self.prefix = ""
        """The workspace's path in the repository, with a last slash; empty at the top."""

    @classmethod
    async def open(cls, context: ToolContext, sandbox: "Confinement | None") -> Self:
        self = cls(context, sandbox)
        place = await self.run("rev-parse", "--is-inside-work-tree", "--show-prefix")
        inside, _, self.prefix = os.fsdecode(place).removesuffix("\n").partition("\n")
        if inside != "true":
            raise ToolError("The workspace is not in a git work tree.", "Use the file tools.")
        # No option turns filters off, so each one that is defined is emptied by name.
        keys = await self.names("config", "--list", "--name-only", "-z")
        for driver in {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}:
            for key in (f"{driver}.{part}" for part in ("clean", "smudge", "process", "required")):
                # `-c` would split such a name in the wrong place.
                by_variable = [f"--config-env={key}=GIT_ALLOW_PROTOCOL"]
                self._argv += by_variable if "=" in key else ["-c", f"{key}="]
        return self

    async def run(self, *arguments: str, cut_at: int | None = None, quiet: bool = False) -> bytes:
        """The output. It ends soon after `cut_at` bytes; with `quiet`, a failure gives none."""
        output = bytearray()
        async with running([*self._argv, *arguments], self._folder, self._env) as child:
            async for chunk in child.chunks():
                output += chunk
                if cut_at is not None and len(output) > cut_at:
                    return bytes(output)
                if len(output) > _MAX_OUTPUT_BYTES:
                    raise ToolError("git lists too many files.", "Narrow it with `paths`.")
            if not child.status:
                return bytes(output)
            errors = (
                self._sandbox.own_errors(child.status, child.errors)
                if self._sandbox
                else child.errors
            )
            if quiet:
                return b""
            if "not a git repository" in errors:
                raise ToolError("The workspace is not in a git repository.", "Use the file tools.")
            raise ToolError(f"git failed: {errors or child.status}")

    async def names(self, *arguments: str) -> list[str]:
        """For a command that ends each record with NUL."""
        return os.fsdecode(await self.run(*arguments)).split("\0")[:-1]

    async def find_commit(self, revision: str) -> str | None:
        """The id of a commit and never of a file or tree, whose path could not be checked."""
        if revision.startswith("-") or "\0" in revision:
            return None
        for suffix in ("", "^{commit}"):  # in two steps, as `REV:path` would swallow the suffix
            found = await self.run("rev-parse", "--verify", "-q", revision + suffix, quiet=True)
            if not re.fullmatch("[0-9a-f]+", revision := found.decode(errors="replace").strip()):
                return None
        return revision

    async def commit(self, revision: str) -> str:
        if found := await self.find_commit(revision or "HEAD"):
            return found
        if not await self.find_commit("HEAD"):
            raise ToolError("The branch has no commits yet.", "`status` shows what is here.")
        raise ToolError(
            f"'{revision}' is not a commit.",
            "Give one branch, tag or commit id, with no options. `log` lists commits.",
        )

    async def commits(self, revision: str) -> str:
        """One commit, or a range of them, by id."""
        first, *rest = re.split(r"(\.\.\.?)", revision, maxsplit=1)
        return await self.commit(first) + (rest[0] + await self.commit(rest[1]) if rest else "")

    async def parent(self, commit: str) -> str:
        """The first parent or, for a first commit, the empty tree."""
        if found := await self.find_commit(f"{commit}^"):
            return found
        return (await self.run("hash-object", "-t", "tree", "--stdin")).decode().strip()
