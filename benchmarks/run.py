"""Run drivers x scenarios, interleaved, against the scripted model. See README.md."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scripted_model import SHORT_ANSWER_CHUNKS, answer

HERE = Path(__file__).resolve().parent
PI_CLI, ERGO_CLI = "pi-cli", "ergo-cli"
PROGRAMS = (PI_CLI, ERGO_CLI)  # finished programs rather than drivers, so they only run `cold`
DRIVERS = {
    path.stem.removesuffix("_driver").replace("_", "-"): path
    for path in sorted(HERE.glob("peers/*_driver.*"))
}

# Drivers get PATH, a throwaway HOME and these, and nothing else: no real keys, no proxies.
OFFLINE = {
    "AGNO_TELEMETRY": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PI_OFFLINE": "1",
    "PI_SKIP_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


@dataclass(frozen=True)
class Sample:
    process_wall_s: float
    process_cpu_s: float
    rss_mb: float
    wall_s: float  # of the runs alone, as the driver reports it
    cpu_s: float


@dataclass(frozen=True)
class Scenario:
    model: str
    metrics: dict[str, Callable[[Sample], float]]
    tool_calls: int = 0
    chunks: int = SHORT_ANSWER_CHUNKS
    runs: int = 1
    samples: int = 1  # in each round


def turns(n: int) -> Scenario:
    return Scenario(f"turns-{n}", {"CPU ms/turn": lambda s: s.cpu_s * 1e3 / (n + 1)}, tool_calls=n)


def stream(kind: str, n: int) -> Scenario:
    return Scenario(f"{kind}-{n}", {"CPU us/chunk": lambda s: s.cpu_s * 1e6 / n}, chunks=n)


SCENARIOS = {
    "cold": Scenario(
        "hello",
        {
            "wall ms": lambda s: s.process_wall_s * 1e3,
            "CPU ms": lambda s: s.process_cpu_s * 1e3,
            "RSS MB": lambda s: s.rss_mb,
        },
        samples=5,
    ),
    "turns-50": turns(50),
    "turns-500": turns(500),
    "stream": stream("stream", 20_000),
    "paced": stream("paced", 1_000),
    "parallel": Scenario("parallel-8", {"wall ms": lambda s: s.wall_s * 1e3}, tool_calls=8),
    "concurrent": Scenario(
        "turns-5",
        {
            "runs/s": lambda s: 200 / s.wall_s,
            "CPU ms/run": lambda s: s.cpu_s * 1e3 / 200,
            "RSS MB": lambda s: s.rss_mb,
        },
        tool_calls=5,
        runs=200,
    ),
}


class DriverError(Exception):
    """The driver crashed, timed out or gave a wrong result."""


@contextmanager
def scripted_model() -> Iterator[str]:
    argv = [sys.executable, str(HERE / "scripted_model.py")]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


@dataclass(frozen=True)
class Bench:
    envs: Path
    home: Path
    url: str
    timeout_s: float

    def command(self, name: str, scenario: Scenario) -> list[str]:
        env, arguments = self.envs / name, [self.url, scenario.model, str(scenario.runs)]
        if name == ERGO_CLI:
            options = ["-m", f"openai-chat/{scenario.model}", "--base-url", self.url]
            return [str(env / "bin/ergo"), "run", "Go.", *options]
        if name == PI_CLI:
            provider = {"baseUrl": self.url, "api": "openai-completions", "apiKey": "unused"}
            config = {"providers": {"scripted": {**provider, "models": [{"id": scenario.model}]}}}
            (self.home / "pi").mkdir(exist_ok=True)
            (self.home / "pi/models.json").write_text(json.dumps(config))
            options = f"--agent-dir pi --no-session --model scripted/{scenario.model} --print Go."
            return ["node", str(env / "node_modules/.bin/pi"), *options.split()]
        if DRIVERS[name].suffix == ".mjs":  # node resolves packages from the script's folder
            return ["node", str(shutil.copy(DRIVERS[name], env)), *arguments]
        return [str(env / "bin/python"), str(DRIVERS[name]), *arguments]

    def sample(self, name: str, scenario: Scenario) -> Sample:
        argv = self.command(name, scenario)
        env = {"PATH": os.environ["PATH"], "HOME": str(self.home), **OFFLINE}
        with open(self.home / "out", "w") as out, open(self.home / "err", "w") as err:
            start = time.perf_counter()
            process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=self.home, env=env
            )
            watchdog = threading.Timer(self.timeout_s, process.kill)
            watchdog.daemon = True
            watchdog.start()
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
            watchdog.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        if wall >= self.timeout_s:
            raise DriverError(f"no result within {self.timeout_s:g} s")
        if process.returncode:
            raise DriverError(
                f"exit {process.returncode}: {(self.home / 'err').read_text()[-400:]}"
            )

        output = (self.home / "out").read_text().strip()
        cpu = usage.ru_utime + usage.ru_stime
        report: dict[str, Any]
        if name in PROGRAMS:
            report = {"texts": [output], "tool_calls": 0, "wall_s": wall, "cpu_s": cpu}
        else:
            try:
                report = json.loads(output)
            except ValueError:
                raise DriverError(f"stdout is not a report: {output[-400:]!r}") from None
        if report["texts"] != ["".join(answer(scenario.chunks))] * scenario.runs:
            raise DriverError("wrong final text")
        if report["tool_calls"] != scenario.tool_calls * scenario.runs:
            raise DriverError(f"wrong number of tool executions: {report['tool_calls']}")
        rss = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Sample(wall, cpu, rss / 1e6, report["wall_s"], report["cpu_s"])


def footprint(env: Path) -> tuple[list[str], float]:
    """The installed packages, and their size in MB without bytecode caches."""
    root = env / "node_modules"
    if root.exists():
        installed = json.loads((root / ".package-lock.json").read_text())["packages"]
        packages = [f"{k.split('node_modules/')[-1]}-{v['version']}" for k, v in installed.items()]
    else:
        root = next(env.glob("lib/python*/site-packages"))
        packages = [path.stem for path in root.glob("*.dist-info")]
    sizes = (
        os.lstat(os.path.join(folder, file)).st_size
        for folder, _, files in os.walk(root)
        for file in files
        if not file.endswith(".pyc")
    )
    return sorted(packages), sum(sizes) / 1e6


def markdown(samples: dict[str, dict[str, list[float]]]) -> str:
    def cell(values: list[float] | None) -> str:
        if not values:
            return "-"
        median = statistics.median(values)
        return f"{median:.0f}" if median >= 100 else f"{median:.3g}"

    columns = list(dict.fromkeys(c for row in sorted(samples.values(), key=len)[::-1] for c in row))
    rows = [["driver", *columns], ["---", *["---:"] * len(columns)]]
    rows += [[name, *(cell(row.get(c)) for c in columns)] for name, row in samples.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> int:
    known = [*DRIVERS, *PROGRAMS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", type=Path, help="the folder given to setup.sh")
    parser.add_argument("--drivers", nargs="+", choices=known, help="default: all installed")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--timeout", type=float, default=120, help="seconds for one sample")
    parser.add_argument("--json", type=Path, help="write the samples here instead of stdout")
    args = parser.parse_args()
    envs = args.envs.resolve()
    names = args.drivers or [name for name in known if (envs / name).exists()]
    if not names or not all((envs / name).exists() for name in names):
        parser.error(f"missing environments: run setup.sh {args.envs} first")

    samples: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in names}
    failures: dict[str, str] = {}
    with scripted_model() as url, tempfile.TemporaryDirectory() as home:
        bench = Bench(envs, Path(home), url, args.timeout)
        for round_ in range(args.repeat + 1):  # round 0 only fills the disk and bytecode caches
            print(f"round {round_} of {args.repeat}", file=sys.stderr)
            shift = round_ % len(names)
            keys = [key for key in args.scenarios for _ in range(SCENARIOS[key].samples)]
            for key in keys if round_ else ["cold"]:
                for name in names[shift:] + names[:shift]:
                    if f"{name} {key}" in failures or (name in PROGRAMS and key != "cold"):
                        continue
                    try:
                        sample = bench.sample(name, SCENARIOS[key])
                    except DriverError as error:
                        failures[f"{name} {key}"] = str(error)
                        print(f"FAILED {name} {key}: {error}", file=sys.stderr)
                        continue
                    for label, metric in SCENARIOS[key].metrics.items() if round_ else ():
                        samples[name][f"{key} {label}"].append(metric(sample))

    packages = {}
    for name in names:
        packages[name], megabytes = footprint(envs / name)
        samples[name].update({"packages": [len(packages[name])], "install MB": [megabytes]})
    print(markdown(samples))
    result = json.dumps({"samples": samples, "failures": failures, "packages": packages})
    if args.json:
        args.json.write_text(result)
    else:
        print(f"\n{result}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
