"""What checkpoints add to a call: the look before it and the look after it, together.

Usage: python benchmarks/checkpoints.py [--sizes 5000 50000] [--runs 9]

A workspace has 20 files of 2 kB in each folder, and each call changes one. Figures are medians,
except those for the first command and for the undo of a command that deleted a tenth of the files.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from ergo_runtime.checkpoints import Checkpoints, recording
from ergo_runtime.checkpoints.net import net_changes
from ergo_runtime.checkpoints.restoring import Restoring
from ergo_runtime.checkpoints.vault import folder_of, open_vault
from ergo_runtime.permissions.workspace import Workspace


def fill(root: Path, files: int) -> Path:
    for number in range(files):
        path = root / f"part{number % 10}" / f"module{number // 200}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number:07}\n" * 128)
    return path


def measure(folder: Path, files: int, runs: int) -> list[float]:
    root, checkpoints = folder / "workspace", Checkpoints(folder / "checkpoints")
    edited, workspace = fill(root, files), Workspace(str(root))
    time.sleep(0.1)

    def call(paths: list[str] | None) -> float:
        start = time.perf_counter()
        before = checkpoints.before("bench", workspace, paths)
        edited.write_text(str(start))
        assert checkpoints.after("bench", workspace, before)
        return time.perf_counter() - start

    figures = [call(None)]
    for paths in (None, [str(edited)]):
        figures.append(statistics.median(call(paths) for _ in range(runs)))

    before = checkpoints.before("bench", workspace, None)
    shutil.rmtree(root / "part0")
    checkpoints.after("bench", workspace, before)
    start = time.perf_counter()
    with open_vault(folder_of(checkpoints.folder, before)) as vault:
        nets = net_changes(vault, [(before, recording.load(vault, before, "bench"))])
        Restoring(vault, str(root), nets, folder / "kept", dry_run=False).run()
    figures.append(time.perf_counter() - start)
    assert len(list(root.glob("part0/*/*.py"))) == files // 10
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--runs", type=int, default=9)
    options = parser.parse_args()
    print("| Files | First command | Later command | File tool | Undo of a tenth |")
    print("| --- | --- | --- | --- | --- |")
    for files in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(Path(folder).resolve(), files, options.runs)
        print(f"| {files:,} | {' | '.join(f'{figure * 1000:,.1f} ms' for figure in figures)} |")


if __name__ == "__main__":
    main()
