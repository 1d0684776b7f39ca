"""The `git_read` tool."""

import asyncio
import os
import re
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Literal

from ..errors import ToolError
from ..permissions.rules import relative_to
from ..text import excerpt
from .context import ToolContext
from .contract import tool
from .files import is_binary
from .git_repository import Repository
from .listing import MAX_BYTES, MAX_LINES, Listing, counted, held_back, one_line, with_notes

if TYPE_CHECKING:
    from ..permissions.sandbox.confinement import Confinement

GIT_SECONDS = 60
MAX_COMMITS = 100
_MAX_FILES_IN_A_DIFF = 1000
_MAX_MARKED_BYTES = 4 * 2**20

# Looking into a submodule would start a git that obeys the submodule's own configuration.
_NO_SUBMODULES = "--ignore-submodules=dirty"
_DIFF = (
    *("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--relative"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--submodule=short", _NO_SUBMODULES),
)
_LOG = ("log", "--no-color", "--no-notes", "--no-patch", "--encoding=UTF-8")
_FILE_AT_REVISION = re.compile(r"((?:[^:{]|\{[^}]*\})*):(.*)", re.DOTALL)


# `reads` is what makes the rules that deny `read` count here too.
@tool(tier="read_only", reads="paths")
async def git_read(
    context: ToolContext,
    operation: Literal["status", "diff", "log", "show"],
    revision: str = "",
    paths: list[str] | None = None,
) -> str:
    """Look at the git repository's status, changes and history, without changing anything.
    `diff` with no revision gives the staged and unstaged changes; new files show in `status`.

    Args:
        revision: A commit such as `HEAD~1`. For `diff` and `log` also a range such as
            `main...HEAD`. For `show` also `COMMIT:path`, a file as it was then.
        paths: Only these files or folders, relative to the workspace.
    """
    try:
        async with _sandbox(context) as sandbox, asyncio.timeout(GIT_SECONDS):
            reader = _Reader(context, await Repository.open(context, sandbox), paths or [])
            text: str = await getattr(reader, operation)(revision.strip())
    except TimeoutError:
        cause = f"git was stopped after {GIT_SECONDS} s."
        raise ToolError(cause, "Narrow it with `paths` or `revision`.") from None
    return with_notes(text, *reader.notes, held_back(len(reader.held)))


def _sandbox(context: ToolContext) -> AbstractAsyncContextManager["Confinement | None"]:
    """A repository's links, alternates and settings can lead git to any file."""
    if not context.workspace.inside_only:
        return nullcontext()
    from ..permissions.sandbox.confinement import confinement

    return confinement(context, merge_errors=False)


class _Reader:
    """Its paths are relative to the workspace."""

    def __init__(self, context: ToolContext, git: Repository, paths: list[str]) -> None:
        self._context, self._git = context, git
        self.notes: list[str] = []
        self.held: set[str] = set()
        self._changed: dict[str, None] = {}
        # The dot keeps git from reading a name as one of its `:(magic)` words.
        self._paths = [f"./{self._checked(path)}" for path in paths]

    async def status(self, _revision: str) -> str:
        options = ("--porcelain", "-z", "--branch", "--no-renames", "--untracked-files=normal")
        branch, *rows = await self._git.names(
            "status", *options, _NO_SUBMODULES, "--", *(self._paths or ["."])
        )
        lines = [one_line(branch)]
        for row in rows:
            # A new folder may be given in place of the workspace that is inside it.
            path = row[3:].startswith(self._git.prefix) and row[3 + len(self._git.prefix) :]
            if self._admit(path or "./"):
                lines.append(row[:3] + one_line(path or "./"))
        return self._bounded("\n".join(lines if rows else [*lines, "No changes."]))

    async def diff(self, revision: str) -> str:
        if revision:
            text = await self._patch(await self._git.commits(revision))
        else:
            # `--ours` makes a file with conflicts an ordinary diff.
            parts = {
                "Staged": await self._patch("--cached"),
                "Unstaged": await self._patch("--ours"),
            }
            text = "\n".join(
                f"{title} changes:\n{patch}" for title, patch in parts.items() if patch
            )
        return self._bounded(text) or ("No changes to show." if self.held else "No changes.")

    async def log(self, revision: str) -> str:
        output = await self._git.run(
            *(*_LOG, f"--max-count={MAX_COMMITS + 1}", "--date=short", "--format=%h %ad %an: %s"),
            *(await self._git.commits(revision), "--"),
            *(self._paths or (["."] if self._git.prefix else [])),
            cut_at=MAX_BYTES,
        )
        lines = output.decode(errors="replace").removesuffix("\n").split("\n")
        if len(lines) > MAX_COMMITS:
            self.notes.append(f"Older commits start at {lines.pop().partition(' ')[0]}.")
        return self._bounded("\n".join(lines)) or "No commits match."

    async def show(self, revision: str) -> str:
        if found := _FILE_AT_REVISION.fullmatch(revision):
            return await self._file_at(found[1], self._checked(found[2]))
        commit = await self._git.commit(revision)
        patch = await self._patch(await self._git.parent(commit), commit)
        if self._git.prefix and not (patch or self.held):  # its message is about other folders
            return f"Commit {commit} changes nothing here."
        header = await self._git.run(
            *(*_LOG, "--max-count=1", "--date=iso", "--pretty=medium", commit, "--"),
            cut_at=MAX_BYTES,
        )
        return self._bounded(f"{header.decode(errors='replace')}\n{patch}")

    async def _file_at(self, revision: str, path: str) -> str:
        commit = await self._git.commit(revision) if revision else ""  # none means the index
        if await self._git.run("cat-file", "-t", f"{commit}:./{path}") != b"blob\n":
            raise ToolError("This is not a file.", "Name a file after the colon.", path=path)
        data = await self._git.run("cat-file", "blob", f"{commit}:./{path}", cut_at=MAX_BYTES)
        if is_binary(data):
            return f"[{path} is a binary file, so it is not shown.]"
        text = data.decode("utf-8-sig", "replace")
        return self._bounded(text, "Use `diff` to see how it differs.") or "[The file is empty.]"

    async def _patch(self, *sides: str) -> str:
        """git is asked for the names first, and then for the content of those that may show."""
        rows = await self._git.names(
            *_DIFF, "--numstat", "-z", "--no-renames", *sides, "--", *(self._paths or ["."])
        )
        names = list(dict.fromkeys(row.split("\t", 2)[2] for row in rows))
        if not names:
            return ""
        moves = await self._git.names(
            *_DIFF, "--name-status", "-z", "--find-renames", "--diff-filter=R", *sides, "--", "."
        )
        for pair in zip(moves[1::3], moves[2::3], strict=True):
            if not all(map(self._may_show, pair)):  # one name would give away the other's content
                self.held.update(pair)
        names = [name for name in names if self._admit(name)]
        self._changed.update(dict.fromkeys(names))
        if len(names) > _MAX_FILES_IN_A_DIFF:
            self.notes.append(f"Only the first {_MAX_FILES_IN_A_DIFF:,} files were compared.")
            del names[_MAX_FILES_IN_A_DIFF:]
        if not names:
            return ""
        patch = await self._compare(sides, names, cut_at=MAX_BYTES)
        binary = {row.removeprefix("-\t-\t") for row in rows if row.startswith("-\t-\t")}
        patch += await self._marked_as_binary(sides, [name for name in names if name in binary])
        return patch.decode(errors="replace")

    async def _marked_as_binary(self, sides: tuple[str, ...], names: list[str]) -> bytes:
        """The diffs of text files that .gitattributes hides, as a branch could from its review."""
        rows = await self._git.names("check-attr", "-z", "diff", "--", *names) if names else []
        marked = [n for n, value in zip(rows[::3], rows[2::3], strict=True) if value == "unset"]
        if not marked:
            return b""
        patch = await self._compare(("--text", *sides), marked, cut_at=_MAX_MARKED_BYTES)
        files = re.split(rb"(?<=\n)(?=diff --git )", patch)
        return b"".join(each for each in files if b"\n@@ " in each and b"\0" not in each)

    async def _compare(self, sides: tuple[str, ...], names: list[str], cut_at: int) -> bytes:
        # A name also stands for a folder, and a file may have become one that holds a secret.
        folders = tuple(f"{name}/" for name in names)
        selection = [f":(literal){name}" for name in names]
        selection += [f":(exclude,literal){name}" for name in self.held if name.startswith(folders)]
        options = (*_DIFF, "--find-renames", *sides)
        return await self._git.run(*options, "--", *selection, cut_at=cut_at)

    def _may_show(self, path: str) -> bool:
        spelt = os.path.normpath(os.path.join(self._context.workspace.root, path))
        return all(map(self._context.may_visit, {spelt, os.path.realpath(spelt)}))

    def _admit(self, path: str) -> bool:
        if not self._may_show(path):
            self.held.add(path)
        return path not in self.held

    def _checked(self, given: str) -> str:
        workspace = self._context.workspace
        # Git tracks a link itself, so links are followed only to find the workspace.
        for spelt in (os.path.normpath(workspace.spell(given)), workspace.resolve(given)):
            if (path := relative_to(spelt, workspace.root)) is None:
                continue
            if not self._may_show(path):
                raise ToolError("It is secret or denied.", "Leave it out.", path=given)
            return path
        raise ToolError("It is outside the workspace.", "Name a path inside.", path=given)

    def _bounded(self, text: str, fix: str = "Narrow it with `paths`.") -> str:
        listing = Listing()
        lines = text.removesuffix("\n").split("\n")
        if not all(listing.add(excerpt(line, 2000)) for line in lines) or len(text) > MAX_BYTES:
            self.notes.append(f"Cut at {MAX_LINES:,} lines or 50 KB. {fix}")
            if self._changed:
                names = excerpt(", ".join(map(one_line, self._changed)), 4000)
                self.notes.append(f"{counted(len(self._changed), 'file')} changed: {names}")
        return listing.text("")
