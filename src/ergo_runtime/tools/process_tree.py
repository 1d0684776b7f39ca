"""Finding and ending every process that a command started."""

import os
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

MARK_VARIABLE = "ERGO_COMMAND_ID"
_HAS_PROC = os.path.exists("/proc/self/stat")
_GRACE = 0.12
_KILL_ROUNDS = 8


class _Leader(Protocol):
    @property
    def pid(self) -> int: ...
    @property
    def returncode(self) -> int | None: ...


class _Orphan(NamedTuple):
    pid: int
    returncode: int | None = None


class Origin(NamedTuple):
    """A command's first process, which leads a session, and the mark in its environment."""

    leader: _Leader
    mark: str
    is_sandbox: bool = False
    """Then the leader is spared SIGTERM: its end would kill the rest before they can tidy up."""


class _Process(NamedTuple):
    started: int
    pid: int
    parent: int
    session: int
    alive: bool


def has_survivors(origin: Origin) -> bool:
    return bool(_members([origin], set()))


def end_orphans(mark: str, note: str) -> None:
    """The watchdog calls this. The note has the leader's number and, once it is reaped, status."""
    # With no note, the mark alone must do: no session has a number below zero.
    end_trees([Origin(_Orphan(*map(int, note.split())) if note else _Orphan(-1, 0), mark)])


def end_trees(origins: Sequence[Origin]) -> None:
    """Ask them all to end, then kill what is left. It blocks for a fifth of a second at most."""
    known: set[tuple[int, int]] = set()
    members = _members(origins, known)
    # All are stopped first, so that no shell sees its child die and runs its next command.
    spared = {origin.leader.pid for origin in origins if origin.is_sandbox}
    asked = [pid for pid in members if pid not in spared]
    _send(asked, signal.SIGSTOP, signal.SIGTERM, signal.SIGCONT)
    deadline, pause = time.monotonic() + _GRACE, 0.001
    while members and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        members, pause = _members(origins, known), pause * 2
    for _ in range(_KILL_ROUNDS):  # one may have forked since we looked
        if not members:
            break
        _send(members, signal.SIGSTOP, signal.SIGKILL)
        time.sleep(0.005)
        members = _members(origins, known)
    for leader, *_ in origins:
        if leader.returncode is None:  # for a process that no look at the table caught
            with suppress(OSError):
                os.killpg(leader.pid, signal.SIGKILL)


def _send(pids: Sequence[int], *signals: int) -> None:
    for number in signals:
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, number)


def _members(origins: Sequence[Origin], known: set[tuple[int, int]]) -> list[int]:
    """The living, oldest first. `known` remembers those whose only tie was a parent, now dead."""
    table = {process.pid: process for process in (_from_proc() if _HAS_PROC else _from_ps())}
    # Until a leader is reaped, its number can't be reused. After that, whoever has it isn't ours.
    sessions = {
        leader.pid for leader, *_ in origins if leader.returncode is None or leader.pid not in table
    }
    marks = {f"{MARK_VARIABLE}={origin.mark}".encode() for origin in origins}
    since = min((table[pid].started if pid in table else 0 for pid in sessions), default=0)
    children = defaultdict(list)
    for process in table.values():
        children[process.parent].append(process)
    waiting = [
        process
        for process in table.values()
        if process.session in sessions
        or (process.started, process.pid) in known
        or (process.started >= since and not marks.isdisjoint(_environment(process.pid)))
    ]
    found = []
    while waiting:
        found.append(process := waiting.pop())
        waiting += children.pop(process.pid, ())
    known.update((process.started, process.pid) for process in found)
    return [process.pid for process in sorted(set(found)) if process.alive]


def _environment(pid: int) -> Iterable[bytes]:
    return _proc_file(pid, "environ").split(b"\0")


def _proc_file(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:  # it has gone, or is another user's
        return b""


def _from_proc() -> Iterator[_Process]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if fields := _proc_file(pid, "stat").rpartition(b")")[2].split():
            state, parent, session, threads, started = (fields[i] for i in (0, 1, 3, 17, 19))
            alive = state != b"Z" or int(threads) > 1
            yield _Process(int(started), pid, int(parent), int(session), alive)


def _from_ps() -> Iterator[_Process]:
    try:
        rows = subprocess.check_output(["/bin/ps", "-A", "-o", "pid=,ppid=,stat="], env={})
    except (OSError, subprocess.CalledProcessError):
        return
    for pid, parent, state in map(bytes.split, rows.splitlines()):
        with suppress(OSError):
            yield _Process(0, int(pid), int(parent), os.getsid(int(pid)), state[:1] != b"Z")
