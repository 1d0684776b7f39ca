"""grep, ripgrep and find, when they only read."""

import re
from collections.abc import Sequence

from .options import Arguments, parse
from .reading import Reading, Search
from .words import Match

_SHARED = (
    "-acFHilnoPqsvwx -ABCem= --count --fixed-strings --ignore-case --line-number --word-regexp"
    " --files-with-matches --files-without-match --invert-match --only-matching --quiet --text"
    " --no-filename --with-filename --line-buffered --null --max-count= --regexp="
    " --after-context= --before-context="
)
_GREP = (
    f"{_SHARED} -# -bEGhILrRz --recursive --extended-regexp --perl-regexp --color? --context?"
    " --include= --exclude= --exclude-dir= --binary-files="
)
_RIPGREP = (
    f"{_SHARED} -0.INSUpu -gtTMdr= --files --hidden --no-ignore --no-heading --heading --json"
    " --smart-case --multiline --multiline-dotall --pcre2 --column --vimgrep --stats --trim"
    " --count-matches --no-messages --no-line-number --color= --context= --glob= --type="
    " --type-not= --max-columns= --max-depth= --max-filesize= --sort= --replace="
)
# At least the names that each of ripgrep's types covers. Any other type stands for all files.
_TYPES = {
    **dict.fromkeys(("py", "python"), ("*.py*",)),
    **dict.fromkeys(("ts", "typescript"), ("*.*ts", "*.tsx")),
    **dict.fromkeys(("md", "markdown"), ("*.m*", "*.livemd")),
    "js": ("*.*js", "*.jsx", "*.vue"),
    "go": ("*.go",),
    "rust": ("*.rs",),
}
_NAME_GLOB = re.compile(r"[\w.*+-]+")

_FIND_PLAIN = re.compile(
    r"[()!,]|-(?:a|and|o|or|not|true|false|print0?|ls|prune|quit|empty|depth|xdev|executable)"
)
_FIND_VALUED = re.compile(
    r"-(?:i?(?:name|path|wholename|regex)|regextype|type|m(?:ax|in)depth|size|[acm](?:time|min)"
    r"|perm|user|group|newer|newermt|printf)"
)


def grep(words: Sequence[str]) -> Reading | None:
    found = parse(_GREP, words)
    if not found or (paths := _after_pattern(found)) is None:
        return None
    if not found.has("-r -R --recursive"):
        return Reading(paths)
    only, skipped = found.values("--include"), found.values("--exclude")
    if only and skipped:  # then their order decides, and not alike in every grep
        only = skipped = []
    folders = _names(found.values("--exclude-dir"))
    only = only if _names(only) == only else []
    return Reading(paths or ["."], Search(found.has("-R"), only, _names(skipped), folders))


def ripgrep(words: Sequence[str]) -> Reading | None:
    found = parse(_RIPGREP, words)
    if found and found.has("--files"):
        return Reading(found.operands or ["."])
    if not found or (paths := _after_pattern(found)) is None:
        return None
    globs = found.values("-g --glob")
    wanted = [name for glob in globs if not glob.startswith("!") for name in _spelt_out(glob)]
    # A later glob overrides an earlier one, so those that exclude count only on their own.
    skipped = [] if wanted else _names([glob[1:] for glob in globs])
    typed = [glob for kind in found.values("-t --type") for glob in _TYPES.get(kind, ("*",))]
    ignores = not found.has("-u -. --hidden --no-ignore")
    return Reading(paths or ["."], Search(False, wanted + typed, skipped, skipped, ignores))


def _after_pattern(found: Arguments) -> list[str] | None:
    if found.has("-e --regexp"):
        return found.operands
    if not found.operands or isinstance(found.operands[0], Match):
        return None
    return found.operands[1:]


def _names(globs: Sequence[str]) -> list[str]:
    """Those that mean the same to every program."""
    return [glob for glob in globs if _NAME_GLOB.fullmatch(glob)]


def _spelt_out(glob: str) -> list[str]:
    """Globs for names that cover at least what this one covers."""
    name = glob.rpartition("/")[2]
    found = re.fullmatch(r"([^{]*)\{([\w,]+)\}", name)
    names = [found[1] + ending for ending in found[2].split(",")] if found else [name]
    return names if _names(names) == names else ["*"]


def find(words: Sequence[str]) -> Reading | None:
    count = next((i for i, word in enumerate(words) if re.match(r"-|[(!]$", word)), len(words))
    paths, rest = list(words[:count]) or ["."], iter(words[count:])
    if any(isinstance(word, Match) for word in words[count:]):
        return None
    for word in rest:
        if _FIND_VALUED.fullmatch(word):
            value = next(rest, "")
            paths += [value] if word == "-newer" else []
        elif not _FIND_PLAIN.fullmatch(word):
            return None
    return Reading(paths)
