"""git's reading commands, and the files of any age whose content they would show."""

import os
import re
from collections.abc import Sequence

from .line import Step
from .options import Arguments, parse
from .reading import Reading
from .repository import Git
from .words import UNKNOWN

_PATCH = "-p -u -U -W -S -G --patch --unified --word-diff --color-words --function-context --check"
_SUMMARY = "-s --stat --numstat --shortstat --name-only --name-status --no-patch --quiet"
_CHANGES = (
    "-puWswbz -UM? -SG= --patch --unified? --word-diff? --color-words --function-context --check"
    " --stat? --numstat --shortstat --name-only --name-status --no-patch --quiet --summary"
    " --color? --no-color --no-ext-diff --no-textconv --no-renames --diff-filter= --patience"
    " --ignore-all-space --ignore-space-change --ignore-blank-lines --histogram --exit-code"
)
_COMMITS = (
    "-# -i -n= --oneline --graph --all --decorate? --no-decorate --pretty? --format? --date="
    " --max-count= --skip= --since= --until= --after= --before= --author= --committer= --grep="
    " --reverse --merges --no-merges --first-parent --abbrev-commit --branches? --tags? --remotes?"
    " --left-right --topo-order --follow"
)
_REFS = "--list --sort= --format= --contains= --points-at= --merged? --no-merged? --no-color"
_OPTIONS = {
    "blame": "-ewsl -L= --porcelain --line-porcelain --date=",
    "branch": f"-arv --all --remotes --verbose --show-current {_REFS}",
    "check-ignore": "-vq",
    "config": "--get --global --local",
    "describe": "--tags --always --long --abbrev? --exact-match",
    "diff": f"{_CHANGES} --cached --staged --merge-base",
    "grep": "-cEFhHiIlLnoPqvw -ABCe= --line-number --ignore-case --count --name-only",
    "log": f"{_CHANGES} {_COMMITS}",
    "ls-files": "-cdimostuz --cached --modified --others --deleted --ignored --stage"
    " --exclude-standard --error-unmatch",
    "ls-tree": "-dlrtz --name-only",
    "merge-base": "--is-ancestor --all",
    "reflog": "-# -n= --oneline --date=",
    "remote": "-v --verbose",
    "rev-list": f"{_COMMITS} --count",
    "rev-parse": "-q --abbrev-ref? --short? --verify --show-toplevel --show-prefix --git-dir"
    " --is-inside-work-tree --symbolic-full-name",
    "shortlog": f"-sne {_COMMITS.replace('-n=', '')}",
    "show": f"{_CHANGES} {_COMMITS}",
    "show-ref": "--heads --tags --verify",
    "stash": "",
    "status": "-sbz -u? --short --branch --porcelain? --untracked-files? --ignored?",
    "tag": f"-l -n? {_REFS}",
}
# With other operands, these change something or show a setting that may be secret.
_OPERANDS = {
    "branch": "",
    "config": r"user\.(?:name|email)",
    "reflog": "|show",
    "remote": r"|get-url \w+",
    "stash": "list",
    "tag": "",
}
_FILE_AT_COMMIT = re.compile(r"([\w./~^@-]*):([^:/][^:]*|)")
_KEY_IN_ADDRESS = re.compile(r"://(?!git@)[^/]*@|\?")
_NOT_WITH_NAMES = ("--check", "--exit-code")
_RANGE_MARKS = re.compile(r"^\^|\^[!@-]\d*$")
_UNNAMED = "it can't be told which files git would show"


def subcommand_of(step: Step) -> tuple[str, str, Sequence[str]]:
    """The folder, the subcommand (nothing after an option that isn't known) and its arguments."""
    found = parse("-P -C= --no-pager --no-optional-locks", step.arguments[1:], in_front=True)
    if not (found and found.operands):
        return step.folder, "", ()
    return os.path.join(step.folder, *found.values("-C")), found.operands[0], found.operands[1:]


def options_of(name: str, words: Sequence[str]) -> Arguments | None:
    """None unless this use of the subcommand only reads."""
    found = parse(_OPTIONS[name], words) if name in _OPTIONS else None
    if not found or UNKNOWN in "".join(words):
        return None
    listing = name in ("branch", "tag") and found.has("-l --list")
    fits = listing or re.fullmatch(_OPERANDS.get(name, "(?s:.*)"), " ".join(found.operands))
    return found if fits and not (name in _OPERANDS and {"", "--"} & {*words}) else None


def git_reading(step: Step, git: Git) -> Reading | None:
    folder, name, words = subcommand_of(step)
    if (found := options_of(name, words)) is None:
        return None
    operands = found.operands[1:] if name == "grep" and not found.has("-e") else found.operands
    paths = [folder, *(os.path.join(folder, word) for word in operands if ":" not in word)]
    if not os.path.isdir(folder):
        return Reading(paths)
    objection = git.objection(folder, with_submodules=name in ("status", "diff"))
    if name == "remote" and words:
        addresses = (
            f"{k} {v}" for _, k, v in git.settings(folder) if re.search(r"\.\w*url|^url", k)
        )
        if any(map(_KEY_IN_ADDRESS.search, addresses)):
            objection = "a remote's address may hold a key"
    if objection or name not in ("blame", "diff", "grep", "log", "show"):
        return Reading(paths, objection=objection)
    shown = _shown(git, folder, name, found, operands)
    if shown is None:
        return Reading(paths, objection=_UNNAMED)
    top = git.places(folder)[0]
    paths += [os.path.join(top, path) for path in dict.fromkeys(shown) if path]
    return Reading(paths, from_git=_shows_content(name, found))


def _shows_content(name: str, found: Arguments) -> bool:
    if name in ("blame", "grep"):
        return True
    return found.has(_PATCH) or not (name == "log" or found.has(_SUMMARY))


def _shown(
    git: Git, folder: str, name: str, found: Arguments, operands: list[str]
) -> list[str] | None:
    """Paths from the top of the work tree. None if they can't be told."""
    if name == "log" and not _shows_content(name, found):
        return []
    files = [_FILE_AT_COMMIT.fullmatch(word) for word in operands if ":" in word]
    if files and not (name == "show" and all(files) and len(files) == len(operands)):
        return None
    kinds = _kinds(git, folder, [word.partition(":")[0] for word in operands])
    if kinds - {"commit", "missing"}:
        return None
    if files:
        paths = [file[2] for file in files if file]
        return [os.path.join(folder, p) if p.startswith(("./", "../")) else p for p in paths]
    if name == "blame":
        return []
    if name == "grep":
        # All that is tracked: asking which files match would tell what a secret one holds.
        listed = git.ask(folder, "ls-files", "-z", "--full-name", "--", *operands)
        return None if "commit" in kinds or listed is None else listed.split("\0")
    if not _shows_content(name, found):
        return []
    # With these, git lists other names than it shows, or none.
    if found.has("--follow --graph -s --no-patch --quiet"):
        return None
    options = [word for given in found.spelt if given[0] not in _NOT_WITH_NAMES for word in given]
    names = ("--name-only", "-z", "--no-renames", "--no-relative", "--format=")
    listed = git.ask(folder, name, *options, *names, *found.others)
    # A tag's message comes before the first name, with only a line feed between them.
    return None if listed is None else re.split("[\0\n]", listed)


def _kinds(git: Git, folder: str, operands: Sequence[str]) -> set[str]:
    """What git takes them for. A blob or a tree that is given by its id has no name."""
    ends = [end for word in operands for end in re.split(r"\.\.\.?", word)]
    feed = "".join(f"{_RANGE_MARKS.sub('', end)}^{{}}\n" for end in ends if end)
    if not feed:
        return set()
    answer = git.ask(folder, "cat-file", "--batch-check=%(objecttype)", feed=feed)
    return {
        line.rpartition(" ")[2] for line in ("unknown" if answer is None else answer).splitlines()
    }
