"""The limits of docs/limits.md that a command meets: at each, just past it, and far past it.

`test_service_limits.py` has the service's, and `test_peer_limits.py` those of MCP servers and
external agents. These are tried where their rigs are:

- MCP and ACP messages: `test_m6_*` in `core/test_mcp_faults.py`, `cli/test_acp.py` and
  `slow/test_mcp_serve_process.py`, which also has the calls at once;
- an external agent's lines and files: `core/test_external_sessions.py`, `test_external_agents.py`;
- output that is cut, not refused: `core/test_bash.py`, `test_file_tools.py`, `test_search.py`,
  `test_git_read.py` and `test_python_tools.py`;
- a checkpoint: `core/test_checkpoints.py`; budgets: `core/test_budget.py`;
- the depth of delegation: `core/test_delegation.py`.
"""

import gzip
import io
import json
import re
import tarfile
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import pytest

from ..cli.pi_sessions import PiSession
from ..core.kit import write_agent
from ..core.model_server import CHAT
from ..core.test_attachments import PDF, png
from ..service.kit import Puppet, call, delegate, script
from .limits_kit import MIB, capped, refusal, sized

HEADER = "---\nname: a\ndescription: An agent.\n---\nWork.\n"
DONE = script("Done.")
RUN = "run", DONE
REFUSAL_MIB = 130


class Limit(NamedTuple):
    most: int
    named: str
    """A pattern for what the refusal says."""
    command: Callable
    """Prepares an input of some size, and gives the arguments that use it."""
    peak_mib: int = REFUSAL_MIB
    """At the limit."""
    times: int = 100
    """Less where another limit would be met first."""
    leeway: int = 0
    """For a limit that is only checked now and then."""


def file_of(name, start, *arguments):
    def command(ergo, size):
        sized(ergo.config / name, size, start)
        return arguments or RUN

    return command


def piped(ergo, size):
    sized(ergo.home / "stdin", size, DONE, b"x")
    return "run", "-"


def schema(ergo, size):
    path = sized(ergo.cwd / "schema.json", size, '{"type": "object"}')
    return "run", script("{}"), "--output-schema", path


def attached(start):
    return lambda ergo, size: (*RUN, "--attach", sized(ergo.cwd / "file", size, start))


def attached_together(ergo, size):
    sizes = [1_000_000] * (size // 1_000_000) + [1] * (size % 1_000_000)
    files = {n: sized(ergo.cwd / str(n), n, "x") for n in set(sizes)}
    return *RUN, *(f"--attach={files[n]}" for n in sizes)


def wide_image(ergo, pixels):
    (ergo.cwd / "file").write_bytes(png(pixels))
    return *RUN, "--attach", "file"


def nested_header(ergo, depth):
    write_agent(ergo.config, "a", metadata="[" * (depth - 1) + "]" * (depth - 1))
    return "show", "a"


def session_name(ergo, size):
    session = json.loads(ergo(*RUN, "--json").stdout.splitlines()[-1])["sessionId"]
    return "sessions", "name", session, "n" * size


def graph(nodes):
    def command(ergo, size):
        write_agent(ergo.config, "a")
        (ergo.cwd / "g.yaml").write_text("nodes:\n" + "".join(f" {n}\n" for n in nodes(size)))
        return "show", "g.yaml"

    return command


def chain(count):
    yield from (f"n{at}: {{agent: a, next: n{at + 1}}}" for at in range(1, count))
    yield f"n{count}: {{agent: a}}"


def loops(depth):
    heads, tails = ([f"{end}{at}" for at in range(depth)] for end in ("head", "tail"))
    for head, inner in pairwise([*heads, tails[-1]]):
        yield f"{head}: {{agent: a, max_visits: 2, next: {inner}}}"
    for head, tail, outer in zip(heads, tails, ["last", *tails], strict=False):
        yield f"{tail}: {{agent: a, next: [{head}, {outer}]}}"
    yield "last: {agent: a}"


def aliased(values):
    """The graph itself has some ten values, and the first thousand are written out."""
    thousands = ", ".join(["*k"] * (values // 1000 - 2))
    return [f"n: {{agent: a, output: {{default: [&k [{'0,' * 999}], {thousands}]}}}}"]


def deep_node(depth):
    return [f"n: {{agent: a, output: {{default: {'[' * (depth - 4)}{']' * (depth - 4)}}}}}"]


def graph_file(ergo, size):
    write_agent(ergo.config, "a")
    return "show", sized(ergo.cwd / "g.yaml", size, "nodes: {n: {agent: a}}\n#")


def case_file(ergo, size):
    write_agent(ergo.cwd, "a")
    case = "name: c\nagent: a\nprompt: Go.\nreplies: [Done.]\nexpect: {status: completed}\n#"
    return "test", sized(ergo.cwd / "tests" / "a.yaml", size, case)


def aliased_cases(ergo, values):
    """Each case has some 100,000 values, which the first one writes out."""
    write_agent(ergo.cwd, "a")
    case = "---\nname: c{}\nprompt: Go.\nreplies: [Done.]\nexpect: {{status: completed}}\n"
    case += "stubs: {{web_search: {}}}\n"
    first = case.format("", f"&all [&some [{'0,' * 998}], {'*some,' * 99}]")
    more = (case.format(at, "*all") for at in range(1, -(-values // 100_000)))
    (ergo.cwd / "a.yaml").write_text(first + "".join(more))
    return "test", "a.yaml"


def manifest(ergo, size):
    write_agent(ergo.cwd, "a")
    ergo("package", "--agent", "a", "--root", ".", "--output", built := ergo.home / str(size))
    sized(built / "package.json", size, (built / "package.json").read_text())
    return "install", built, "--yes"


def archive(entry):
    def command(ergo, size):
        name, length = entry(size)
        with tarfile.open(ergo.cwd / "p.tgz", "w:gz", compresslevel=6) as packed:
            agent, extra = tarfile.TarInfo("agents/a.md"), tarfile.TarInfo(name)
            agent.size = len(HEADER)
            packed.addfile(agent, io.BytesIO(HEADER.encode()))
            extra.size = length  # far past the limit, the header alone must be enough
            packed.fileobj.write(extra.tobuf() + bytes(min(length, 65 * MIB) + 512))
        return "install", "./p.tgz", "--yes"

    return command


def long_header(ergo, size):
    agent = tarfile.TarInfo("agents/a.md")
    agent.size, agent.pax_headers = len(HEADER), {"comment": "x" * size}
    with tarfile.open(ergo.cwd / "p.tar", "w") as packed:
        packed.addfile(agent, io.BytesIO(HEADER.encode()))
    return "install", "./p.tar", "--yes"


def crowded_archive(ergo, entries):
    """One folder, named again and again."""
    agent, folder = tarfile.TarInfo("agents/a.md"), tarfile.TarInfo("agents")
    agent.size, folder.type = len(HEADER), tarfile.DIRTYPE
    with gzip.open(ergo.cwd / "p.tgz", "wb", 1) as packed:
        packed.write(agent.tobuf() + HEADER.encode().ljust(512, b"\0"))
        packed.write(folder.tobuf() * (entries - 1) + bytes(1024))
    return "install", "./p.tgz", "--yes"


def package(ergo, size):
    write_agent(ergo.cwd, "a", skills="s")
    skill = sized(ergo.cwd / "skills/s/SKILL.md", 100, "---\nname: s\ndescription: S.\n---\n")
    sized(skill.with_name("data"), size - skill.stat().st_size, b"\0")
    return "package", "--agent", "a", "--root", ".", "--output", ergo.home / f"package-{size}"


def playing(steps, mode="bypassPermissions"):
    """The model takes these steps, and then ends."""

    def command(ergo, size):
        tools = "read, edit, bash, grep, find, todo, subagent"
        write_agent(ergo.config, "a", role="main", tools=tools, delegates="b")
        write_agent(ergo.config, "b", tools="read")
        (ergo.home / "stdin").write_text(script(*steps(size), "Done."))
        return "run", "-", "-a", "a", "--json", "--permission-mode", mode

    return command


def using(tool, arguments, mode="bypassPermissions"):
    return playing(lambda size: [call(tool, **arguments(size))], mode)


def on_a_file(start, step):
    def command(ergo, size):
        sized(ergo.cwd / "file", size, start, b"\n")
        return playing(lambda _: [call("read", path="file"), *step])(ergo, size)

    return command


def shell(line):
    """Only a line that is understood to read runs unasked."""
    return using("bash", lambda size: {"command": line(size)}, "plan")


def subshells(depth):
    """The line itself is the first level."""
    return "( " * (depth - 1) + "true" + " )" * (depth - 1)


def choices(count):
    return {"pattern": "{" + ",".join(map(str, range(count))) + "}"}


def deep_arguments(depth):
    return {"pattern": "x", "other": json.loads("[" * (depth - 1) + "]" * (depth - 1))}


def additions_in_turn(turns):
    return additions(turns - 1)[0]


def tasks(count):
    return {"tasks": [{"agent": "b", "task": DONE}] * count}


def additions(count):
    return [[call("todo", action="add", text=f"{at}") for at in range(count)]]


ADD_SERVER = "mcp", "add", "s", "--", "true"
EDIT = call("edit", path="file", edits=[{"oldText": "old", "newText": "new"}])
LIMITS = {
    "prompt": Limit(16 * MIB, "16 MiB", piped, 180),
    "schema": Limit(4 * MIB, "4 MiB", schema),
    "text-attachment": Limit(24_000_000, "24,000,000", attached("text"), 260),
    "attachments": Limit(24_000_000, "24,000,000", attached_together, 260),
    "pdf": Limit(24_000_000, "24,000,000", attached(PDF), 280),
    "image": Limit(15_000_000, "(15|24),000,000", attached(png()), 220),
    "description": Limit(
        10_000, "10,000", lambda _, n: ("new", "app", "--description", "x" * n), times=10
    ),
    "image-side": Limit(8000, "8,?000", wide_image),
    "session-name": Limit(200, "200 characters", session_name),
    "profile": Limit(MIB, "1 MiB", file_of("agents/a.md", HEADER, *RUN, "-a", "a")),
    "frontmatter-depth": Limit(16, "16 levels", nested_header, times=10),
    "instructions": Limit(MIB, "1 MiB", file_of("AGENTS.md", "Be brief."), times=1000),
    "settings": Limit(MIB, "1 MiB", file_of("settings.json", "{}"), times=1000),
    "models": Limit(MIB, "1 MiB", file_of("models.json", '{"providers": {}}'), times=1000),
    "mcp": Limit(MIB, "1 MiB", file_of("mcp.json", "{}", *ADD_SERVER), times=1000),
    "graph-file": Limit(MIB, "1 MiB", graph_file),
    "graph-nodes": Limit(10_000, "10,000", graph(chain), times=3),
    "graph-visits": Limit(10_000, "10,000", graph(lambda n: [f"n: {{agent: a, max_visits: {n}}}"])),
    "graph-loops": Limit(16, "16 deep", graph(loops)),
    "graph-aliases": Limit(500_000, "500,000 values", graph(aliased), leeway=1000),
    "yaml-depth": Limit(64, "64 deep|nesting depth", graph(deep_node)),
    "case-file": Limit(16 * MIB, "16 MiB", case_file),
    "case-values": Limit(2_000_000, "2,000,000 values", aliased_cases),
    "manifest": Limit(64 * MIB, "64 MiB", manifest, 220, times=1),
    "archive-depth": Limit(64, "64 folders", archive(lambda n: ("/".join("d" * n), 0))),
    "archive-ratio": Limit(64 * MIB, "64 MiB", archive(lambda n: ("data", n - len(HEADER)))),
    "archive-header": Limit(16 * MIB - 20_000, "16 MiB", long_header, times=4, leeway=20_000),
    "archive-entries": Limit(200_000, "200,000", crowded_archive, times=1),
    # The agent, the README and the manifest count too.
    "package": Limit(256 * MIB - 10_000, "256 MiB", package, 400, leeway=10_000),
    "reply": Limit(
        2_000_000, "2,000,000", playing(lambda n: [{"stream": n}]), times=20, leeway=500_000
    ),
    "reply-event": Limit(
        32 * MIB - 1000, "32 Mi?B", playing(lambda n: [{"padded": n}]), 200, times=3, leeway=1000
    ),
    "edit": Limit(50 * MIB, "50 Mi?B", on_a_file("old", [EDIT]), 400, times=10),
    "read-image": Limit(3_750_000, "3,750,000", on_a_file(png(), [])),
    "bash-timeout": Limit(
        86_400, "86,?400", using("bash", lambda n: {"command": "true", "timeout": n})
    ),
    "grep-context": Limit(100, "<= 100", using("grep", lambda n: {"pattern": "x", "context": n})),
    "glob-choices": Limit(256, "256 alt", using("find", choices)),
    "tasks": Limit(8, "8 tasks", using("subagent", tasks)),
    "children": Limit(
        64,
        "64 delegations",
        playing(lambda n: [[delegate("b", f"{at}") for at in range(n)]]),
        times=10,
    ),
    "turns": Limit(200, "200 turns", playing(additions_in_turn), times=1),
    "todo": Limit(250, "250 items", playing(additions), times=4),
    # Linux starts no shell with a line of over 128 KiB, so the most that can work is less.
    "shell-length": Limit(
        128_000, "256,000", shell(lambda n: "true #".ljust(n, "x")), times=14, leeway=128_000
    ),
    "shell-braces": Limit(
        1000, "1,000 words", shell(lambda n: f"echo {{1..{n // 2}}}{{a,b}}"), leeway=1, times=2
    ),
    "shell-word": Limit(1024, "1,024", shell(lambda n: "echo " + "*".ljust(n, "x"))),
    "shell-nesting": Limit(16, "deeper than 16", shell(subshells)),
    "shell-commands": Limit(10_000, "10,000", shell(lambda n: "true;" * n), times=2),
}


class Talker(Puppet):
    """It can also stream so many characters, or pad one event with so many."""

    def play(self, step, place):
        if "stream" in step and isinstance(step, dict):
            return CHAT.reply(*CHAT.text(*["x" * 10_000] * -(-step["stream"] // 10_000)))
        if "padded" in step and isinstance(step, dict):
            return CHAT.reply(CHAT.delta(content="Done.") | {"padding": "x" * step["padded"]})
        return super().play(step, place)


@pytest.fixture(scope="module")
def talker():
    with Talker() as model:
        yield model


@pytest.fixture(autouse=True)
def model(ergo, talker):
    ergo.env |= {"ERGO_MODEL": "openai-chat/m", "ERGO_BASE_URL": talker.url}
    yield
    talker.requests.clear()


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_the_most_works_and_more_is_refused_by_name(ergo, limit):
    past = limit.most + limit.leeway + 1
    for size in sorted({past, max(past, limit.most * limit.times)}):
        outcome = capped(ergo, *limit.command(ergo, size))
        assert re.search(limit.named, refusal(outcome)), (size, outcome.output[-1500:])
        assert outcome.peak_mib < REFUSAL_MIB, size
    outcome = capped(ergo, *limit.command(ergo, limit.most))
    assert (outcome.code, refusal(outcome)) == (0, "")
    assert outcome.peak_mib < limit.peak_mib


def test_arguments_may_nest_100_levels(ergo):
    for depth, said in ((100, "unknown field"), (101, "100 levels"), (500, "100 levels")):
        assert said in refusal(capped(ergo, *using("grep", deep_arguments)(ergo, depth)))


def test_a_file_that_can_be_done_without_is_passed_over_unread(ergo):
    sized(ergo.config / "settings.json", 1 << 30, "{}")
    listed = capped(ergo, "list")
    assert "1 MiB" in listed.output and listed.peak_mib < REFUSAL_MIB
    (ergo.config / "settings.json").unlink()

    (ergo.cwd / ".git").mkdir()
    (ergo.cwd / "built").touch()
    for size, is_found in ((4 * MIB, False), (4 * MIB + 1, True), (400 * MIB, True)):
        sized(ergo.cwd / ".gitignore", size, "built\n#")
        ergo.env["PATH"] = ""  # so that it is not ripgrep that reads it
        found = capped(ergo, *using("find", lambda _: {"pattern": "b*"})(ergo, 0))
        assert ('"text":"built' in found.output) == is_found and found.peak_mib < REFUSAL_MIB


def test_a_change_may_not_make_a_file_too_large_to_read(ergo):
    path = ergo.config / "mcp.json"
    before = sized(path, 0).write_text(json.dumps({"note": "x" * (MIB - 20)}))
    assert "1 MiB" in ergo(*ADD_SERVER, code=2).stderr and path.stat().st_size == before


def test_nothing_is_packaged_that_is_too_large_to_install(ergo):
    assert "256 MiB" in refusal(capped(ergo, *package(ergo, 256 * MIB)))
    assert not list(ergo.home.glob("*package*"))


def test_a_lock_file_is_read_up_to_128_mib_and_never_written_larger(ergo):
    write_agent(ergo.home / "a", "a")
    lock = ergo.config / "ergo" / "ergo.lock.json"
    start = '{"version": 1, "packages": {"old": {"files": {}, "source": "/'
    sized(lock, 128 * MIB + 1, start)
    assert "128 MiB" in refusal(capped(ergo, "remove", "old"))
    lock.write_text(start.ljust(128 * MIB - 4, "x") + '"}}}')
    assert "would be larger than 128 MiB" in refusal(capped(ergo, "install", ergo.home / "a", "-y"))
    assert lock.stat().st_size == 128 * MIB
    assert capped(ergo, "remove", "old").code == 0


def test_an_import_takes_a_few_times_its_size_and_at_most_512_mib(ergo):
    session = json.loads(ergo(*RUN, "--json").stdout.splitlines()[-1])["sessionId"]
    for _ in range(4):
        ergo("run", "-", "--session", session, input=DONE.ljust(16_000_000, "x"))
    (log,) = ergo.config.glob(f"ergo/sessions/**/*{session}.jsonl")
    imported = capped(ergo, "sessions", "import", log)
    assert imported.code == 0 and imported.peak_mib < 300
    for size, said in ((512 * MIB, "not a session"), (512 * MIB + 1, "512 MiB")):
        refused = capped(ergo, "sessions", "import", sized(ergo.cwd / "log.jsonl", size))
        assert said in refusal(refused) and refused.peak_mib < REFUSAL_MIB


def test_a_small_session_of_pis_cannot_be_copied_into_a_huge_one(ergo):
    pi = PiSession()
    pi.say("user", "x" * MIB)
    edited = pi.say("user", "Hello.")
    for _ in range(5000):  # what brings back an omitted message needs a copy of the whole context
        for replacement in (None, {"content": "Again."}):
            pi.add("context_edit", targetId=edited, replacement=replacement)
    refused = capped(ergo, "sessions", "import", pi.save(ergo.cwd / "pi.jsonl"))
    assert "128 MiB" in refusal(refused) and refused.peak_mib < 250


def test_an_import_sums_up_its_torn_lines(ergo):
    path = PiSession().save(ergo.cwd / "pi.jsonl")
    path.write_text(path.read_text() + "{\n" * 1000)
    said = ergo("sessions", "import", path).stderr
    assert said.count("warning") == 21 and "1,000 such lines" in said
