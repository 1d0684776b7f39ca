"""Asking git about a repository, and whether reading it would start a program."""

import os
import re
import subprocess
import time
from collections.abc import Mapping

from ...tools.processes import find_program
from .limits import GIT_SECONDS, Unclear

# The repository's own settings under which no reading command runs, fetches or opens anything more.
_INERT = re.compile(
    r"core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|eol"
    r"|precomposeunicode|autocrlf|safecrlf|hookspath|worktree|editor|sshcommand|quotepath"
    r"|sparsecheckout(?:cone)?|untrackedcache|longpaths|whitespace)"
    r"|remote\.(?:pushdefault|.+\.(?:url|pushurl|fetch|push|tagopt|prune|gh-resolved))"
    r"|(?:alias|branch|color|commit|credential|fetch|gc|http|include|includeif|init|maintenance"
    r"|pull|push|rebase|rerere|tag|user)\..+|submodule\.(?:active|.+\.(?:url|active))"
    r"|extensions\.(?:objectformat|worktreeconfig|refstorage)|merge\.(?:ff|conflictstyle)"
    r"|lfs\.(?:repositoryformatversion|.+\.(?:access|locksverify))|index\.sparse|gpg\.format"
)
_REPOSITORYS_OWN = ("local", "worktree")


class Git:
    """For one line, whose questions share a time limit."""

    def __init__(self, env: Mapping[str, str], workspace: str) -> None:
        self._env = {**env, "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
        self._program = find_program("git", env, outside=workspace)
        self._seconds = float(GIT_SECONDS)
        self._answers: dict[tuple[str, ...], str | None] = {}

    def ask(self, folder: str, *arguments: str, feed: str = "") -> str | None:
        """None if git fails."""
        if (key := (folder, feed, *arguments)) not in self._answers:
            self._answers[key] = self._run(folder, arguments, feed)
        return self._answers[key]

    def _run(self, folder: str, arguments: tuple[str, ...], feed: str) -> str | None:
        start = time.monotonic()
        try:
            done = subprocess.run(
                [self._program or os.devnull, "-c", "diff.autoRefreshIndex=false", *arguments],
                cwd=folder,
                env=self._env,
                input=os.fsencode(feed),
                capture_output=True,
                timeout=self._seconds,
            )
        except subprocess.TimeoutExpired:
            raise Unclear(
                f"git takes more than {GIT_SECONDS} s to say what it would show"
            ) from None
        except OSError:
            return None
        self._seconds -= time.monotonic() - start
        return None if done.returncode else os.fsdecode(done.stdout)

    def settings(self, folder: str) -> list[tuple[str, str, str]]:
        """Scope, key and value. Listing them runs nothing."""
        text = self.ask(folder, "config", "--list", "--show-scope", "-z")
        fields = ("local\0that git can't list\0" if text is None else text).split("\0")
        pairs = zip(fields[::2], fields[1::2], strict=False)
        return [(scope, *entry.partition("\n")[::2]) for scope, entry in pairs]

    def places(self, folder: str) -> list[str]:
        """The top of the work tree and the folder of hooks; nothing outside a work tree."""
        text = self.ask(folder, "rev-parse", "--show-toplevel", "--git-path", "hooks")
        return [os.path.join(folder, line) for line in (text or "").splitlines()]

    def objection(self, folder: str, *, with_submodules: bool) -> str:
        for scope, key, _ in self.settings(folder):
            if scope in _REPOSITORYS_OWN and not _INERT.fullmatch(key):
                name = re.sub(r"\..*\.", ".*.", key)  # the middle may be an address with a key
                return f"the repository's setting {name} may make git run a program"
        places = self.places(folder)
        if len(places) != 2 or not f"{os.path.realpath(folder)}/".startswith(f"{places[0]}/"):
            return "the folder is not in a git work tree"
        top, hooks = places
        if os.path.lexists(os.path.join(hooks, "post-index-change")):
            return "git may run the hook post-index-change"
        index = (self.ask(top, "ls-files", "--stage", "-z") or "") if with_submodules else ""
        for name in re.findall(r"\x00160000 [^\t]*\t([^\0]*)", f"\0{index}"):
            inner = os.path.join(top, name)
            if not os.path.lexists(os.path.join(inner, ".git")):
                continue
            if self.places(inner)[:1] != [inner]:
                return "a submodule is unusual"
            if objection := self.objection(inner, with_submodules=True):
                return objection
        return ""
