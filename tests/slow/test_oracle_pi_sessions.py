"""The real Pi program as the oracle for sessions, in both directions."""

import fcntl
import json
import re
import subprocess
from pathlib import Path

import msgspec
import pytest

from ergo_runtime import FileStore

from ..cli.models import calls, says
from ..cli.models import model_fixture as model_fixture
from ..cli.pi_sessions import give_out, random_session, take_in
from ..core.kit import write_agent
from ..core.session_kit import context, grow

FOLDER = Path(__file__).parents[2] / ".cache/node/pi-coding-agent"
PACKAGE = FOLDER / "node_modules/@earendil-works/pi-coding-agent"
QUIET = {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}
QUIET["AWS_EC2_METADATA_DISABLED"] = "true"
CONTEXTS = """
import { readFileSync } from "node:fs";
import { buildSessionContext, parseSessionEntries } from "./dist/core/session-manager.js";
import { convertToLlm } from "./dist/core/messages.js";
for (const file of process.argv.slice(1)) {
  const entries = parseSessionEntries(readFileSync(file, "utf8")).slice(1);
  console.log(JSON.stringify(convertToLlm(buildSessionContext(entries).messages)));
}
"""


@pytest.fixture(scope="module", autouse=True)
def installed():
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "installing").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # tests may run in parallel
        if not PACKAGE.exists():
            options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
            name = "@earendil-works/pi-coding-agent@1.11.0"
            subprocess.run(
                ["npm", "install", "--prefix", FOLDER, *options, name], check=True, timeout=300
            )


@pytest.fixture
def pi(ergo, model):
    (config := ergo.home / "pi").mkdir()
    mock = {
        "baseUrl": model.url,
        "api": "openai-completions",
        "apiKey": "x",
        "models": [{"id": "m"}],
    }
    (config / "models.json").write_text(json.dumps({"providers": {"mock": mock}}))

    def run(*arguments):
        subprocess.run(
            [FOLDER / "node_modules/.bin/pi", "--model", "mock/m", "--print", *arguments],
            cwd=ergo.cwd,
            env=ergo.env | QUIET | {"PI_CODING_AGENT_DIR": str(config)},
            stdin=subprocess.DEVNULL,
            check=True,
            timeout=60,
        )

    return run


def history(model):
    def words(content):
        return content if isinstance(content, str) else "".join(p["text"] for p in content or ())

    return [
        (m["role"], words(m["content"]), [c["function"]["name"] for c in m.get("tool_calls", ())])
        for m in model.requests[-1].body["messages"][1:]
    ]


def test_pi_goes_on_with_our_session_and_we_with_that(ergo, model, pi, tmp_path):
    write_agent(root := tmp_path / "root", "agent", role="main", tools="subagent", delegates="kid")
    write_agent(root, "kid", tools="ls")
    model.will(
        calls("subagent", agent="kid", task="Look."), calls("ls"), says("Seen."), says("One.")
    )
    ergo("run", "First.", "--root", root, "-a", "agent")
    ours = history(model)
    ergo("sessions", "export", "--format", "pi", "-o", "s.jsonl")
    model.will(says("Two."), says("Three."))
    pi("--session", ergo.cwd / "s.jsonl", "Second.")
    theirs = history(model)
    assert theirs == [*ours, ("assistant", "One.", []), ("user", "Second.", [])]
    session = ergo("sessions", "import", "s.jsonl").stdout.strip()
    assert ergo("sessions", "export", "--format", "pi").stdout == (ergo.cwd / "s.jsonl").read_text()
    ergo("run", "Third.", "--session", session)
    assert history(model) == [*theirs, ("assistant", "Two.", []), ("user", "Third.", [])]
    assert "delegate kid" in ergo("sessions", "show").stdout


def test_we_go_on_with_a_session_that_pi_wrote(ergo, model, pi):
    (ergo.cwd / "a.txt").write_text("apples")
    model.will(calls("read", path="a.txt"), says("One."), says("Two."))
    pi("--session-dir", ergo.home / "saved", "--name", "From Pi", "First.")
    theirs, [file] = history(model), (ergo.home / "saved").rglob("*.jsonl")
    session = ergo("sessions", "import", file).stdout.strip()
    assert ergo("sessions", "export", "from pi", "--format", "pi").stdout == file.read_text()
    ergo("run", "Second.", "--session", session)
    assert history(model) == [*theirs, ("assistant", "One.", []), ("user", "Second.", [])]
    assert theirs[-1] == ("tool", "apples", [])


def numbered(messages):
    """The role of each text that a provider would be sent, by the text's number."""
    return [
        (message["role"], number)
        for message in messages
        if message.get("stopReason") not in ("error", "aborted")
        for number in re.findall(r"#\d+#", json.dumps(message["content"]))
    ]


def test_pi_builds_the_same_context_from_seeded_sessions(ergo, tmp_path):
    store, pairs = FileStore(tmp_path / "log"), {}
    for seed in range(400):
        file = random_session(seed).save(tmp_path / f"pi-{seed}")
        pairs[file] = take_in(store, file)
    for seed in range(60):
        session = grow(tmp_path / "root", store, seed, steps=20)
        pairs[give_out(store, session, tmp_path / f"ours-{seed}")] = session
    argv = ["node", "--input-type=module", "--eval", CONTEXTS, *pairs]
    printed = subprocess.check_output(argv, cwd=PACKAGE, env=ergo.env | QUIET, timeout=60)
    for (file, session), line in zip(pairs.items(), printed.splitlines(), strict=True):
        ours, theirs = (
            numbered(msgspec.to_builtins(context(store, session))),
            numbered(json.loads(line)),
        )
        # Results are logged as they finish, and we alone send them in the order of their calls.
        assert sorted(ours) == sorted(theirs), file
        assert [n for n in ours if n[0] != "toolResult"] == [
            n for n in theirs if n[0] != "toolResult"
        ]
