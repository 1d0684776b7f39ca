"""`ergo test`."""

import asyncio
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, redirect_stdout
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Exit, Option

from ergo_runtime.errors import InputError
from ergo_runtime.resources.root import Root
from ergo_runtime.testing import Bench, Case, load_cases

from ..output import JsonOption, say, say_json
from ..progress import working
from ..testing import report
from ..testing.project import open_bench, project_of
from .options import BaseUrlOption, RootOption

if TYPE_CHECKING:
    from ergo_runtime.testing import Live


class Job(NamedTuple):
    case: Case
    bench: Bench
    live: "Live | None"
    runs: int


def test_command(
    paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="[PATH]...", help="Case files and folders; by default the project's tests/."
        ),
    ] = None,
    keywords: Annotated[
        list[str] | None,
        Option("-k", metavar="TEXT", help="Only cases with this in their name or their file's."),
    ] = None,
    root: RootOption = None,
    record: Annotated[
        bool, Option("--record", help="Save a real model's replies, for cases that script none.")
    ] = False,
    live: Annotated[bool, Option("--live", help="Run the cases on real models.")] = False,
    repeat: Annotated[int, Option(min=1, metavar="N", help="Run each case this often.")] = 1,
    models: Annotated[
        list[str] | None,
        Option(
            "--model", "-m", metavar="PROVIDER/ID", help="With --live, give several to compare."
        ),
    ] = None,
    base_url: BaseUrlOption = None,
    junit: Annotated[
        Path | None,
        Option("--junit", "--junit-xml", "--junitxml", metavar="FILE", help="Write JUnit XML."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Run the project's cases offline, on its real tools and gate. This runs its Python.

    Example: `ergo test -k refund`

    Example: `ergo test --root dist/support`

    Example: `ergo test --live -m anthropic/MODEL --repeat 5`
    """
    models = models or []
    if record and (live or repeat > 1 or len(models) > 1):
        raise InputError("--record takes one run of one model.", "Compare models with --live.")
    if (models or base_url) and not (live or record):
        raise InputError("Offline cases use no model.", "Add --live or --record.")
    if junit:
        report.check_junit_path(junit)
    cases = _selected(paths or [_default_cases(root)], keywords or [])
    if record and all(case.replies is not None for case in cases):
        fix = "Take 'replies' out of a case to have it recorded."
        raise InputError("There is nothing to record: every case scripts its replies.", fix)
    if live and not any(case.live for case in cases):
        raise InputError("Every case has 'live: false'.", "Choose others, or leave out --live.")
    with (
        working("Loading the project"),
        redirect_stdout(sys.stderr),
    ):  # the project's prints stay out of the report
        jobs = _jobs(cases, root, models, base_url, repeat, live=live, record=record)
    try:
        rows = asyncio.run(
            _run(jobs, record, lambda row: None if json else say(report.row_text(row)))
        )
    except asyncio.CancelledError:
        raise Exit(130) from None
    if junit:
        report.write_junit(rows, junit)
    if json:
        say_json(report.as_json(rows))
    else:
        say(report.summary_text(rows))
    if any(row.status == "failed" for row in rows):
        raise Exit(1)


def _default_cases(root: Path | None) -> Path:
    if root and (Root(root).path / "tests").is_dir():
        return root / "tests"
    project = project_of(Path())
    if not (project / "tests").is_dir():
        fix = "Write one in tests/NAME.ergo.yaml, with a 'prompt' and an 'expect'."
        raise InputError("There are no cases.", fix, path=root or project)
    return project / "tests"


def _selected(paths: Sequence[Path], keywords: Sequence[str]) -> list[Case]:
    cases = load_cases(*paths)
    chosen = [
        case
        for case in cases
        if any(
            word.lower() in f"{case.path.name}: {case.name}".lower() for word in keywords or [""]
        )
    ]
    if not chosen:
        raise InputError(f"-k matches none of the {len(cases):,} cases.", "Try a shorter text.")
    return chosen


def _jobs(
    cases: Sequence[Case],
    root: Path | None,
    models: Sequence[str],
    base_url: str | None,
    repeat: int,
    *,
    live: bool,
    record: bool,
) -> list[Job]:
    """Raises for any bad case, before the first one runs."""

    @cache
    def real_models(project: Path) -> "list[Live]":
        from ..testing.models import live_models

        return live_models(project, root, models, base_url)

    jobs, find_project = [], cache(project_of)
    for case in cases:
        project = find_project(case.path.parent)
        bench = open_bench(project, root, offline=not (live or record))
        is_real = live or (record and case.replies is None)
        for model in real_models(project) if is_real else (None,):
            bench.validate(case, model)
            jobs.append(Job(case, bench, model, 0 if live and not case.live else repeat))
    return jobs


async def _run(
    jobs: Sequence[Job], record: bool, show: Callable[[report.Row], None]
) -> list[report.Row]:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    rows = []
    async with AsyncExitStack() as connections:
        for model in {id(job.live): job.live for job in jobs if job.live}.values():
            connections.push_async_callback(model.aclose)
        for case, bench, live, runs in jobs:
            with working(f"Running {case.name}"), redirect_stdout(sys.stderr):
                verdicts = [await bench.run(case, live, record=record) for _ in range(runs)]
            recorded = bool(record and live and verdicts[0].passed)
            rows.append(report.Row(case, live.name if live else None, verdicts, recorded))
            show(rows[-1])
    return rows
