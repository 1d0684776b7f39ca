"""A plan as a Seatbelt profile.

All is denied but what a rule allows, and each rule names its own exceptions, so nothing depends on
the order of rules. Paths are parameters, so that no file's name is read as part of the profile.
"""

import os
from collections.abc import Iterable

from ..git import is_public
from ..paths import content, within
from .plan import Plan

_BASE = """(version 1)
(deny default)
(deny file-link)
(allow process-fork process-exec file-read-metadata ipc-posix-sem)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name "kern.version") (sysctl-name "kern.hostname")
  (sysctl-name "kern.argmax") (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.usrstack64")
  (sysctl-name "sysctl.proc_translated") (sysctl-name "vm.loadavg"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"""


def command(program: str, plan: Plan, scratch: str) -> tuple[list[str], dict[str, str]]:
    """What to put before the command, and what to add to its environment."""
    os.mkdir(temporary := os.path.join(scratch, "tmp"))
    numbers: dict[str, int] = {}

    def named(kind: str, path: str) -> str:
        return f'({kind} (param "P{numbers.setdefault(path, len(numbers))}"))'

    def allow(operation: str, place: str, trees: Iterable[str], names: Iterable[str] = ()) -> str:
        trees = sorted(path for path in trees if within(path, {place}))
        # `subpath` alone is reported not to cover the creation of the path itself.
        others = [named("subpath", path) for path in trees]
        others += (named("literal", path) for path in (*trees, *sorted(names)))
        exceptions = "".join(f" (require-not {other})" for other in others)
        return f"(allow {operation} (require-all {named('subpath', place)}{exceptions}))\n"

    # Nothing can stand in for a file here, so git's are readable only if they need no change.
    public = {path for path in plan.stand_ins if is_public(content(path))}
    readable = sorted({plan.root, temporary, *plan.shown, *public})
    unreadable = (plan.hidden | plan.veiled) - public
    profile = _BASE + "".join(allow("file-read*", p, unreadable) for p in readable)
    profile += allow("file-write*", temporary, ())
    fixed = (plan.root, *plan.pinned(), *plan.links)
    profile += allow("file-write*", plan.root, plan.locked | plan.hidden | plan.absent, fixed)

    env = dict.fromkeys(("TMPDIR", "TMP", "TEMP", "XDG_CACHE_HOME", "npm_config_cache"), temporary)
    personal = os.path.realpath(os.path.join(plan.home, ".gitconfig"))
    env["GIT_CONFIG_GLOBAL"] = os.path.join(temporary, "gitconfig")
    with open(env["GIT_CONFIG_GLOBAL"], "xb") as file:
        file.write(plan.stand_ins.get(personal, b""))
    parameters = (word for path, n in numbers.items() for word in ("-D", f"P{n}={path}"))
    return [program, "-p", profile, *parameters], env
