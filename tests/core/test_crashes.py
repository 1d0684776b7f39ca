import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest


def crash_trials(folder, *spans, without=()):
    """Run `crash_rig.py` on each span of its points at once, and add up what it finds."""
    rig = [sys.executable, "-P", Path(__file__).with_name("crash_rig.py")]
    processes = [
        subprocess.Popen([*rig, folder / str(n), span, *without], stdout=subprocess.PIPE)
        for n, span in enumerate(spans)
    ]
    outputs = [process.communicate()[0] for process in processes]
    assert not any(process.returncode for process in processes)
    parts = list(map(json.loads, outputs))
    kills = sum((Counter(part["kills"]) for part in parts), Counter())
    return sum(p["trials"] for p in parts), kills, [fault for p in parts for fault in p["faults"]]


def test_a1_a3_a_killed_run_goes_on_with_no_effect_lost_or_doubled(tmp_path):
    trials, kills, faults = crash_trials(tmp_path, "0:200:22", "11:200:22")
    assert (trials, faults) == (19, [])
    assert {"torn append", "before effect", "after effect", "request", "resume"} <= kills.keys()


@pytest.mark.parametrize("guard", ["record", "question"])
def test_a3_without_either_guard_an_effect_is_doubled(tmp_path, guard):
    *_, faults = crash_trials(tmp_path, "0:24:7", without=[guard])
    assert any("doubled" in fault for fault in faults)
