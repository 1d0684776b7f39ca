"""Telling a key from the other text of a command line or an address."""

import re
from collections.abc import Iterator, Sequence

from .tools.environment import VARIABLE

HIDDEN = "[hidden]"

SURELY_KEY = re.compile(
    r"(?:key|token|secret|passw(?:or)?d|credentials?|auth(?:orization)?|cookie|bearer|[_-]pwd"
    r"|(?<!by)(?<!com)pass|(?<![a-z])(?:pat|sig))$",
    re.IGNORECASE,
)
"""The end of a name whose value is a key, however short."""
_KEY_IN_TEXT = re.compile(
    r"""://[^/\s:@]*:(?P<password>[^/\s@]+)@
      | \b(?i:bearer|basic)\ (?P<credential>[\w.~+/=-]{8,})
      | (?<![\w-])(?P<issued>(?:sk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|ntn|hf)[-_][\w-]{16,}
        | eyJ[\w-]{10,}\.[\w.-]+ | AKIA[A-Z0-9]{16} | AIza[\w-]{30,})
      | (?<![\w-])(?P<random>(?=\w*\d)(?=\w*[a-z])(?=\w*[A-Z])[A-Za-z0-9]{32,})""",
    re.VERBOSE,
)
_NAMED = re.compile(r"""(?<![\w-])([\w-]++)["']?(?:=|: ?)["']?(?!(?i:bearer|basic) )""")
_VALUE = re.compile(r"""[^\s&"']{1,4096}""")
_PLAIN = re.compile(r"(?i:true|false|none|bearer|basic)|\d{1,5}|[~.]{0,2}/.*")
URL = re.compile(r"""([a-zA-Z][\w+.-]{0,20}://)(?:([^/\s]*)@)?([^/?#\s"']*)([^\s"']*)""")
_PARAMETER = re.compile(r"(?<=[?&#])([^=&#]*=)?([^&#]+)")
_OPAQUE = re.compile(r"(?<![\w+=-])(?=(?:[\w+=-]*?\d){3}|[\w+=-]{40})[\w+=-]{20,}")
# Not Docker's UID:GID.
_USERS_PASSWORD = re.compile(r"""(?<!\S)(?:-u|--user)[ =]["']?(?!\d+:)[^\s:]+:([^\s\0"']+)""")


def is_key(name: str, value: str) -> bool:
    return bool(SURELY_KEY.search(name)) and not _PLAIN.fullmatch(value)


def spelt_out(text: str) -> str:
    """A variable's default is written out, but its value is not. A NUL stands for that."""
    return VARIABLE.sub(lambda variable: variable[2] or "\0", text)


def keys_in(label: str, written: str) -> list[str]:
    """What the text, or the name that it is given under, calls a key, or what has a key's form."""
    text = spelt_out(written)
    values = [match[match.lastindex or 0] for match in _KEY_IN_TEXT.finditer(text)]
    starts = (name.end() for name in _NAMED.finditer(text) if SURELY_KEY.search(name[1]))
    values += [named[0] for start in starts if (named := _VALUE.match(text, start))]
    values += [text] if SURELY_KEY.search(label) else []
    return [v for v in values if v.strip() and "\0" not in v and not _PLAIN.fullmatch(v)]


def flagged(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each word, after the flag whose value it is, if any."""
    for before, word in zip(["", *words], words, strict=False):
        is_value = re.fullmatch(r"--?[\w-]+", before) and not word.startswith("-")
        yield before if is_value else "", word
        if " -" in word:  # a line of its own, as after `sh -c`, in which `$NAME` is no key
            line = re.sub(r"""(?<=[ "])\$([A-Z_][A-Z\d_]*)\b""", r"${\1}", word)
            yield from flagged([part.strip("'\"") for part in line.split()])


def keys_among(words: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(key for pair in flagged(words) for key in keys_in(*pair)))


def secrets_among(words: Sequence[str]) -> list[str]:
    """With all else that could be one. Longest first."""
    found = keys_among(words) + _USERS_PASSWORD.findall(" ".join(map(spelt_out, words)))
    for word in (VARIABLE.sub(lambda variable: variable[2] or " ", word) for word in words):
        for _, user, _, rest in URL.findall(word):
            values = (v for name, v in _PARAMETER.findall(rest) if not name.endswith("version="))
            found += [user, *values, *_OPAQUE.findall(rest.partition("?")[0])]
        if not word.startswith(("/", "~", ".")):
            found += _OPAQUE.findall(re.sub(r"^-[\w-]+=", "", URL.sub(" ", word)))
    return sorted(set(filter(None, found)), key=len, reverse=True)


def masked(words: Sequence[str]) -> list[str]:
    """An address, or a command's arguments."""
    whole = (
        re.escape(each) if len(each) >= 8 else rf"(?<![\w.]){re.escape(each)}(?![\w.])"
        for each in secrets_among(words)
    )
    pattern = "|".join(whole)
    return [re.sub(pattern, HIDDEN, word) if pattern else word for word in words]
