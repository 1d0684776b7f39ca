"""Files that Ergo writes, and that come back from elsewhere."""

import json
from pathlib import PurePosixPath

from ergo_agent.exporting.importing import import_session
from ergo_agent.exporting.markdown import markdown
from ergo_agent.exporting.pi_export import pi_lines
from ergo_agent.exporting.transcript import transcript
from ergo_agent.json_comments import rewritten
from ergo_agent.lock import encode_lock, read_lock
from ergo_cli.packaging.manifest import read_manifest
from ergo_runtime import FileStore, ModelConfig
from ergo_runtime.providers.config import plain_json
from ergo_runtime.resources.layout import find_layout
from ergo_runtime.sessions.jsonl import parse_header, parse_log
from ergo_runtime.sessions.session import Session

from .kit import Harness, accepted, samples, scratch, texts, written


def session_log(data):
    """A log that opens can be shown and exported, and a torn write loses only its own entry."""
    first, *lines = data.split(b"\n")
    header = accepted(parse_header, first, path := scratch())
    if not (log := header and accepted(parse_log, header, lines, path)):
        return
    torn = [*lines[:-1], b'{"type":"mess', *lines[-1:]]
    assert len(parse_log(header, torn, path).entries) == len(log.entries)
    if session := accepted(Session, log):
        assert session.seq == len(log.entries)
        session.approvals, session.ready_proposals  # noqa: B018
        markdown("", {}, transcript(log, session.seq))


def pi_import(data):
    """What is imported opens, leaves nothing to act on, and can be exported and imported again."""
    store = FileStore(scratch() / "sessions")
    if not (first := accepted(import_session, store, written("in.jsonl", data), scratch())):
        return
    session = Session(log := store.read_sync(first.id))
    assert not (session.run_id or session.approvals or session.proposals or session.allowed)
    markdown("", {}, transcript(log, session.seq))
    exported = b"".join(pi_lines(log, store.lines(first.id)))
    second = import_session(store, written("in.jsonl", exported), scratch())
    assert len(Session(store.read_sync(second.id)).main.messages) == len(session.main.messages)
    for imported in (first, second):
        store.path(imported.id).unlink()


def _pi_session():
    call = {"type": "toolCall", "id": "c", "name": "read", "arguments": {"path": "a"}}
    usage = {"input": 1, "output": 1, "cost": {"total": 0.1}}
    rows = [
        {"message": {"role": "user", "content": "Hi."}},
        {"message": {"role": "assistant", "content": [call], "usage": usage}},
        {"message": {"role": "toolResult", "toolCallId": "c", "content": "Text."}},
        {"type": "context_edit", "targetId": "3", "replacement": {"content": "Less."}},
        {"type": "compaction", "summary": "So far.", "firstKeptEntryId": "2", "tokensBefore": 9},
        {"type": "branch_summary", "parentId": "1", "summary": "Elsewhere."},
        {"message": {"role": "bashExecution", "command": "ls", "exitCode": 1}},
        {"message": {"role": "system", "content": "Be brief."}},
        {"type": "session_info", "name": "A name"},
    ]
    yield {"type": "session", "version": 3, "id": "s", "cwd": "/"}
    for at, row in enumerate(rows, 1):
        links = {"id": str(at), "parentId": str(at - 1) if at > 1 else None}
        yield {"type": "message", "timestamp": "2026-01-01T00:00:00Z", **links, **row}


def manifest(data):
    """One that is accepted reads the same once it has been written."""
    path = written("package/package.json", data)
    accepted(find_layout, path.parent)
    if found := accepted(read_manifest, path):
        assert read_manifest(written("package/package.json", found.encode())) == found


def lock(data):
    """One that is accepted reads the same once written, and names no file outside a package."""
    if (pins := accepted(read_lock, written("lock.json", data))) is None:
        return
    assert read_lock(written("lock.json", encode_lock(pins))) == pins
    for path in (PurePosixPath(name) for pin in pins.values() for name in pin.files):
        assert path.parts and not path.is_absolute() and ".." not in path.parts


def commented_json(data):
    """A file that is written back says what was meant, and is as it was if nothing changed."""
    accepted(ModelConfig.read, written("models.json", data))
    try:
        text = data.decode().replace("\r", "\n")
        document = json.loads(plain_json(text), parse_constant=int)
    except (ValueError, RecursionError):
        return
    if not isinstance(document, dict):
        return
    assert rewritten(text, document, "  ").rstrip() == text.rstrip()
    for changed in (_changed(document), {}, dict(reversed(document.items())) | {"new": [1]}):
        assert json.dumps(json.loads(plain_json(rewritten(text, changed, "  ")))) == json.dumps(
            changed
        )


def _changed(value):
    if isinstance(value, dict):
        return {key: _changed(item) for key, item in list(value.items())[1:]} | {"//": "a,]"}
    return [*value[1:], 7, *value[:1]] if isinstance(value, list) else value


_MODELS = """// Mine.
{"$schema": "x", "providers": { // all of them
  "a": {}, // the first
  // The second.
  "b": {"api": "openai-completions", "baseUrl": "http://127.0.0.1/v1", "apiKey": "\\"//",
    "models": [{"id": "m", "cost": {"input": 1.5e0}}, // cheap
      {"id": "n", "reasoning": true},],
  },
}}
"""

HARNESSES = {
    "session": Harness(
        session_log,
        samples("tests/core/samples/session-*.jsonl"),
        tuple(f"ergo_runtime/sessions/{name}.py" for name in ("jsonl", "session", "thread")),
        json=True,
    ),
    "pi-import": Harness(
        pi_import,
        lambda: [
            *samples("tests/cli/samples/pi-export-*.jsonl")(),
            "\n".join(map(json.dumps, _pi_session())).encode(),
        ],
        ("ergo_agent/exporting/importing.py", "ergo_agent/exporting/pi_*.py"),
        json=True,
    ),
    "manifest": Harness(
        manifest,
        samples("tests/cli/samples/*/package.json"),
        ("ergo_cli/packaging/manifest.py", "ergo_runtime/resources/layout.py"),
        json=True,
    ),
    "lock": Harness(
        lock, samples("tests/cli/samples/*.lock.json"), ("ergo_agent/lock.py",), json=True
    ),
    "commented-json": Harness(
        commented_json,
        texts(_MODELS),
        ("ergo_agent/json_comments.py", "ergo_runtime/providers/config.py"),
        words=("// a\n", ",", "[]", "{}", '"a": ', "true", "null"),
    ),
}
