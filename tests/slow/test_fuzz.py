"""Each harness of `make fuzz`, briefly and on the same inputs every time."""

import random
import subprocess
import sys

import pytest

from ..fuzz.harnesses import HARNESSES
from ..fuzz.kit import TOP
from ..fuzz.mutating import with_a_value_changed


@pytest.mark.parametrize("name", HARNESSES)
def test_its_properties_hold_for_its_seeds_and_for_changes_to_them(name):
    harness, chance = HARNESSES[name], random.Random(0)
    for seed in (seeds := list(harness.seeds())):
        harness.check(seed)
    for data in chance.choices(seeds, k=300):
        if harness.json and chance.random() < 0.7:
            harness.check(with_a_value_changed(data, chance))
        else:
            at, word = chance.randint(0, len(data)), chance.choice(("", '"', *harness.words))
            harness.check(data[:at] + word.encode() + data[at + chance.randrange(4) :])
    assert all(any((TOP / "src").glob(glob)) for glob in harness.modules)


def test_the_fuzzer_runs_and_reports(tmp_path):
    pytest.importorskip("atheris")
    command = [sys.executable, "-m", "tests.fuzz", "lock", "--seconds", "0", "--folder", tmp_path]
    done = subprocess.run(command, cwd=TOP, capture_output=True, text=True, check=True)
    assert done.stdout.endswith("% | None |\n")
