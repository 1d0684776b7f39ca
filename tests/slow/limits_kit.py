"""Running the command under caps on memory and processor time, and learning what it used."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

MIB = 1 << 20
ADDRESS_SPACE, CPU_SECONDS = 3 << 30, 30

# A child's peak starts from its parent's, so a small process stands between it and pytest.
_METER = f"""
import os, resource, sys
resource.setrlimit(resource.RLIMIT_AS, ({ADDRESS_SPACE},) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS},) * 2)
_, status, used = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print([os.waitstatus_to_exitcode(status), used.ru_maxrss >> 10], file=file)
"""


class Outcome(NamedTuple):
    code: int
    peak_mib: int
    output: str


def capped(ergo, *arguments):
    """Its standard input is the file `stdin` in the scratch home, if there is one."""
    stdin, meter = ergo.home / "stdin", ergo.home / "meter"
    with open(stdin if stdin.exists() else os.devnull, "rb") as source:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _METER, meter, *ergo.argv, *map(str, arguments)],
            cwd=ergo.cwd,
            env=ergo.env,
            stdin=source,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=True,
        )
    assert "Traceback" not in done.stdout, done.stdout[-3000:]
    return Outcome(*json.loads(meter.read_text()), done.stdout)


def sized(path, size, start="", fill=b" "):
    """Beyond 64 MiB it is a hole, which costs no disk."""
    start = start.encode() if isinstance(start, str) else start
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(start.ljust(min(size, 64 * MIB), fill))
    os.truncate(path, size)
    return path


def refusal(outcome):
    """The first tool's error, or else the end of a failed command's output."""
    for line in outcome.output.splitlines():
        if line.startswith('{"type":"tool_finished"') and '"isError":true' in line:
            return json.loads(line)["result"]["content"][0]["text"]
    return outcome.output[-1500:] if outcome.code else ""
