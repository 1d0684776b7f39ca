"""What came of each case on each model: as text, as JSON and as JUnit XML."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import indent
from typing import Any

from ergo_runtime.errors import InputError
from ergo_runtime.spend import Spend, total
from ergo_runtime.testing import Case, Verdict
from ergo_runtime.text import printable, well_formed


@dataclass
class Row:
    case: Case
    model: str | None
    """None offline."""
    verdicts: list[Verdict] = field(default_factory=list)
    """Empty if it was skipped."""
    recorded: bool = False

    @property
    def file(self) -> str:
        return well_formed(os.path.relpath(self.case.path))

    @property
    def passes(self) -> int:
        return sum(verdict.passed for verdict in self.verdicts)

    @property
    def status(self) -> str:
        if not self.verdicts:
            return "skipped"
        return "passed" if self.passes == len(self.verdicts) else "failed"

    @property
    def seconds(self) -> float:
        return sum(verdict.seconds for verdict in self.verdicts)

    def details(self) -> str:
        """A failure that repeats is given once."""
        texts = Counter(str(verdict) for verdict in self.verdicts if not verdict.passed)
        if len(self.verdicts) == 1:
            return "".join(texts)
        return "\n".join(f"In {n} of {len(self.verdicts)}: {text}" for text, n in texts.items())


def _spend(rows: Sequence[Row]) -> tuple[int | None, float | None]:
    """Tokens and US dollars. Offline runs cost nothing, whatever their recordings did."""
    results = [v.result for row in rows if row.model for v in row.verdicts if v.result]
    whole = total([Spend("", "", 0, result.usage, result.cost) for result in results])
    return (whole.usage.total if whole.usage else None, whole.cost) if results else (0, 0.0)


def _figures(rows: Sequence[Row]) -> dict[str, Any]:
    runs, passes = sum(len(row.verdicts) for row in rows), sum(row.passes for row in rows)
    tokens, cost = _spend(rows)
    rate = passes / runs if runs else None
    return {"runs": runs, "passes": passes, "passRate": rate, "tokens": tokens, "cost": cost}


def _figures_text(rows: Sequence[Row]) -> str:
    runs, passes, rate, tokens, cost = _figures(rows).values()
    count = "tokens unknown" if tokens is None else f"{tokens:,} tokens"
    price = "cost unknown" if cost is None else f"${cost:.4f}"
    return f"{passes}/{runs} ({rate or 0:.0%}), {count}, {price}"


def _by_model(rows: Sequence[Row]) -> dict[str, list[Row]]:
    names = dict.fromkeys(row.model for row in rows if row.model)
    return {name: [row for row in rows if row.model == name] for name in names}


def row_text(row: Row) -> str:
    word = {"passed": "ok", "failed": "FAIL", "skipped": "skip"}[row.status]
    text = f"{word:<5} {row.file}: {row.case.name}"
    if row.model and row.verdicts:
        text += f"  [{row.model}: {_figures_text([row])}]"
    if row.recorded:
        text += f"\n      Recorded in {os.path.relpath(row.case.recording)}."
    return f"{text}\n{indent(row.details(), ' ' * 6)}".rstrip("\n")


def summary_text(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    lines = [f"{model}: {_figures_text(own)}" for model, own in _by_model(rows).items()]
    lines.append(", ".join(f"{count} {status}" for status, count in sorted(counts.items())) + ".")
    return "\n" + "\n".join(lines)


def as_json(rows: Sequence[Row]) -> dict[str, Any]:
    counts = Counter(row.status for row in rows)
    return {
        **{status: counts[status] for status in ("passed", "failed", "skipped")},
        "cases": list(map(_row_json, rows)),
        "models": [{"model": model, **_figures(own)} for model, own in _by_model(rows).items()],
    }


def _row_json(row: Row) -> dict[str, Any]:
    return {
        "name": well_formed(row.case.name),
        "file": row.file,
        "line": row.case.line,
        "model": row.model,
        "status": row.status,
        **_figures([row]),
        "seconds": round(row.seconds, 4),
        "recorded": row.case.recording if row.recorded else None,
        "failures": [
            {"run": number, "line": line, "message": well_formed(message)}
            for number, verdict in enumerate(row.verdicts, 1)
            for line, message in verdict.failures
        ],
    }


def check_junit_path(path: Path) -> None:
    """An earlier report may be replaced, but nothing else."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if not (head := file.read(200)) or b"<testsuite" in head:
                return
    raise InputError("It is there already, and is no JUnit report.", "Name another.", path=path)


def write_junit(rows: Sequence[Row], path: Path) -> None:
    from xml.etree import ElementTree as xml

    from ergo_runtime.tools.files import store

    def legal(text: str) -> str:
        return printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")

    counts = Counter(row.status for row in rows)
    totals = {"tests": str(len(rows)), "failures": str(counts["failed"]), "errors": "0"}
    totals["time"] = f"{sum(row.seconds for row in rows):.3f}"
    top = xml.Element("testsuites", totals)
    suite = xml.SubElement(top, "testsuite", totals, name="ergo", skipped=str(counts["skipped"]))
    for row in rows:
        name = f"{row.case.name} [{row.model}]" if row.model else row.case.name
        place = {"classname": legal(row.file), "file": legal(row.file), "line": str(row.case.line)}
        item = xml.SubElement(suite, "testcase", place, name=legal(name), time=f"{row.seconds:.3f}")
        if row.status == "skipped":
            xml.SubElement(item, "skipped", message="It has 'live: false'.")
        elif row.status == "failed":
            details = legal(row.details())
            xml.SubElement(item, "failure", message=details.partition("\n")[0]).text = details
        if row.model and row.verdicts:
            xml.SubElement(item, "system-out").text = _figures_text([row])
    store(os.path.realpath(path), xml.tostring(top, "utf-8", xml_declaration=True) + b"\n")
