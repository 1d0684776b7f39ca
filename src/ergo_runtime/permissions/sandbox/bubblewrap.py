"""A plan as bubblewrap's arguments."""

import os
import struct

from ..paths import above, within
from .plan import Plan

_TEMPORARY = "/tmp/sandbox-tmp"  # /tmp itself may hold the way to the workspace
_NOTICE = b"# The sandbox hides this file.\n"
_ISOLATION = (
    *("--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts", "--unshare-cgroup-try"),
    *("--unshare-user-try", "--cap-drop", "ALL", "--new-session", "--die-with-parent"),
    # When the first process ends, the kernel ends all others before bubblewrap hears of it.
    "--as-pid-1",
)
# For each machine: its audit code, then socket, and add_key, request_key and keyctl.
_CALLS = {"x86_64": (0xC000003E, 41, 248, 249, 250), "aarch64": (0xC00000B7, 198, 217, 218, 219)}
_IO_URING_SETUP, _AF_VSOCK, _X32 = 425, 40, 0x40000000


def command(program: str, plan: Plan, scratch: str) -> tuple[list[str], dict[str, str]]:
    """What to put before the command, and what to add to its environment."""

    def saved(name: str, data: bytes) -> str:
        with open(path := os.path.join(scratch, name), "xb") as file:
            file.write(data)
        return path

    root = plan.root
    writable = ["/tmp", "/var/tmp"]
    if plan.home:
        writable += (os.path.join(os.path.realpath(plan.home), n) for n in (".cache", ".npm"))
    from_host = {root, *plan.shown}
    # Each step has the path that it mounts on, and they are taken from the outside in.
    steps = [(p, ["--tmpfs", p]) for p in writable if not within(p, from_host)]
    steps.append((_TEMPORARY, ["--dir", _TEMPORARY]))
    sealed = ["/", "/proc"]
    # Else a write beside a workspace in /tmp would seem to work.
    for folder in above(root):
        if os.path.dirname(folder) in writable and not within(folder, from_host):
            steps.append((folder, ["--tmpfs", folder]))
            sealed.append(folder)
    steps += [(folder, ["--tmpfs", folder]) for folder in plan.veiled]
    sealed += plan.veiled
    steps += [(p, ["--symlink", to, p]) for p, to in plan.ways.items() if not within(p, from_host)]
    for place in plan.shown:
        if plan.shown.isdisjoint(above(place)) or within(place, plan.hidden | plan.veiled):
            steps.append((place, ["--ro-bind", place, place]))

    # A mount point can't be renamed, even once it is covered. Covering them keeps the workspace
    # one mount, so that files can still be renamed from one of these folders to another.
    bind = ["--bind", root, root]
    pins = [word for folder in sorted(plan.pinned()) for word in ("--ro-bind", folder, folder)]
    steps.append((root, [*bind, *pins, *bind] if pins else bind))
    steps += [(path, ["--ro-bind", path, path]) for path in plan.locked]
    notice = saved("hidden", _NOTICE)
    for path in plan.hidden - plan.stand_ins.keys():
        if os.path.isdir(path):
            steps.append((path, ["--tmpfs", path]))
            sealed.append(path)
        else:
            steps.append((path, ["--ro-bind", notice, path]))
    for number, (path, data) in enumerate(plan.stand_ins.items()):
        copy, status = saved(str(number), data), os.stat(path)
        # With a younger index, git would overlook an edit made in the second of the real one.
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
        steps.append((path, ["--ro-bind", copy, path]))

    argv = [program, *_ISOLATION, "--proc", "/proc", "--dev", "/dev"]
    argv += (word for _, words in sorted(steps, key=lambda step: step[0]) for word in words)
    argv += (word for path in sealed for word in ("--remount-ro", path))
    if calls := _CALLS.get(os.uname().machine):
        rules = saved("seccomp", _filter(*calls))
        argv = ["/bin/sh", "-c", 'exec "$@" 9<"$0"', rules, *argv, "--seccomp", "9"]
    env = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), _TEMPORARY)
    env["XDG_CACHE_HOME"] = writable[2] if plan.home else _TEMPORARY
    return [*argv, "--chdir", root, "--"], env


def _filter(machine: int, socket: int, *keyring: int) -> bytes:
    """Refuses what no namespace separates: the user's keyring, and sockets to a VM's host."""
    load, equals, at_least, give = 0x20, 0x15, 0x35, 0x06
    allow, refuse = (give, 0, 0, 0x7FFF0000), (give, 0, 0, 0x00050001)  # EPERM
    rules = [(load, 0, 0, 4), (equals, 1, 0, machine), refuse]
    rules += [(load, 0, 0, 0), (at_least, 0, 1, _X32), refuse]
    for call in (*keyring, _IO_URING_SETUP):  # a ring can open sockets too
        rules += [(equals, 0, 1, call), refuse]
    rules += [(equals, 0, 3, socket), (load, 0, 0, 16), (equals, 0, 1, _AF_VSOCK), refuse, allow]
    return b"".join(struct.pack("HBBI", *rule) for rule in rules)
