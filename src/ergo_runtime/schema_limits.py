"""Checking a schema that may come from a stranger, within a limit of time.

A `pattern`, or `$ref`s that multiply, can hold the interpreter for hours, and only a process can
be stopped in the middle of that. So a check that isn't plainly short runs in one. Its verdict is
remembered: whoever has waited for it in a thread can ask again on the event loop.
"""

import os
import re
import subprocess
import sys
from hashlib import sha256
from typing import Any

import msgspec

from . import schema_check
from .errors import InputError
from .text import json_text

_SECONDS, _CHARACTERS_A_SECOND = 1, 50_000
_UNBOUNDED = re.compile(r'"(?:pattern\w*|\$ref|\$\w+Ref|uniqueItems|unevaluated\w+)":')
_FEW_VALUES, _FEW_STEPS = 200, 20_000
_REMEMBERED = 1024
_CHILD = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import main; main()"

_Verdict = tuple[str | None, tuple[str, str, str] | None]
"""What is wrong with the value; and the cause, fix and code of an error."""
_verdicts: dict[bytes, _Verdict] = {}


def checked(schema: dict[str, Any]) -> dict[str, Any]:
    """As `check_schema`. It may block for a second."""
    try:
        text = json_text(schema)
        copy = dict(msgspec.json.decode(text))
    except (TypeError, ValueError, RecursionError) as error:
        raise schema_check.not_a_schema(str(error)) from None
    _judge(f"[{text}]", is_short=_values(text) <= _FEW_VALUES and not _UNBOUNDED.search(text))
    return copy


def misfit(value: Any, schema: dict[str, Any]) -> str | None:
    """As `schema_check.misfit`. It may block for a second, and longer for a large value."""
    rules, text = json_text(schema), json_text(value)
    is_short = _values(rules) * _values(text) <= _FEW_STEPS and not _UNBOUNDED.search(rules)
    return _judge(f"[{rules},{text}]", is_short=is_short)


def _values(text: str) -> int:
    """At most."""
    return 1 + sum(map(text.count, ",[{"))


def _judge(job: str, *, is_short: bool) -> str | None:
    key = sha256(data := job.encode()).digest()
    verdict = _verdicts.pop(key, None) or (_verdict(data) if is_short else _from_a_child(data))
    _verdicts[key] = fault, error = verdict
    for old in list(_verdicts)[:-_REMEMBERED]:
        _verdicts.pop(old, None)
    if error:
        raise InputError(error[0], error[1], code=error[2])
    return fault


def _verdict(job: bytes) -> _Verdict:
    try:
        schema, *values = msgspec.json.decode(job)
        if values:
            return schema_check.misfit(values[0], schema), None
        schema_check.check_schema(schema)
    except InputError as error:
        return None, (error.cause, error.fix, error.code or "")
    return None, None


def _from_a_child(job: bytes) -> _Verdict:
    from signal import SIGVTALRM

    # It gets no keys, and imports nothing from the current folder, where a model may have written.
    command = [sys.executable, "-I", "-S", "-c", _CHILD, *filter(os.path.isabs, sys.path), _home()]
    env = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    try:
        done = subprocess.run(command, input=job, capture_output=True, env=env, check=False)
    except OSError as error:
        raise InputError(f"The schema can't be checked: {error.strerror}.", "Try again.") from None
    if done.returncode == -SIGVTALRM:
        fix = "Make it smaller, with simpler patterns."
        return None, ("The schema takes too long to check.", fix, "slow-schema")
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise InputError(f"The schema can't be checked: {cause or 'its process was killed'}.")
    verdict: _Verdict = msgspec.json.decode(done.stdout, type=_Verdict)
    return verdict


def _home() -> str:
    """The folder that this module was imported from, which `sys.path` may not name."""
    return os.path.abspath(__file__).rsplit(os.sep, __name__.count(".") + 1)[0]


def main() -> None:
    """The child. The timer's signal ends it, even if its parent has died."""
    import signal

    job = sys.stdin.buffer.read()
    schema_check.check_schema({})  # imports don't count
    answer = len(json_text(msgspec.json.decode(job)[1:]))
    signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS + answer / _CHARACTERS_A_SECOND)
    sys.stdout.buffer.write(msgspec.json.encode(_verdict(job)))
