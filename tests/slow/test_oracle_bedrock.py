"""botocore as the oracle for Bedrock's requests, events and signatures."""

import asyncio
import json
import os
import random
import re
import sys
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import botocore.session
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from botocore.exceptions import EventStreamError

from ergo_runtime.errors import InputError, ProviderError
from ergo_runtime.messages import Thinking, Usage, UserMessage
from ergo_runtime.providers import bedrock
from ergo_runtime.providers.credentials import aws_signer
from ergo_runtime.shapes import shape_of

from ..core.cloud_streams import CONVERSE, FOREIGN_TURN, NOTE, PDF, WAV, body_of, model_of
from ..core.model_server import rig_fixture as rig_fixture
from ..core.model_server import stream, whole
from .test_oracles import arguments, calls_of, in_pieces, our_reading, words

KEY_ID, SECRET, TOKEN = "AKIDFORTHETEST", "secret-for-the-test", "session/token+for=the-test"
KEYS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_SESSION_TOKEN": TOKEN}
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2c3"
GO = [{"role": "user", "content": [{"text": "Go."}]}]


@pytest.fixture(autouse=True)
def env(monkeypatch, tmp_path, rig):
    """The runtime's environment. The process's has no account, and looks up no metadata."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "BOTO_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "HOME": tmp_path,
        "NO_PROXY": "*",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, str(value))
    return {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "eu-west-1",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": rig.server.origin,
        "AWS_CONFIG_FILE": str(tmp_path / "aws-config"),
    }


@pytest.fixture
def sdk(rig, env):
    client = botocore.session.Session().create_client(
        "bedrock-runtime",
        "eu-west-1",
        endpoint_url=rig.server.origin,
        aws_access_key_id=KEY_ID,
        aws_secret_access_key=SECRET,
        config=Config(retries={"total_max_attempts": 1}),
    )
    yield client
    client.close()


def run(rig, env, *answers, model=CLAUDE, **settings):
    return rig.run(CONVERSE, *answers, model=f"bedrock/{model}", base_url=None, env=env, **settings)


@pytest.mark.parametrize("seed", range(10))
def test_we_read_what_it_reads(rig, sdk, seed):
    chance = random.Random(seed)
    events = [*CONVERSE.start(), *CONVERSE.thinking(*in_pieces(chance, words(chance)))]
    events += CONVERSE.text(*in_pieces(chance, words(chance)), index=1)
    for n in range(seed % 3 + 1):
        events += CONVERSE.call("note", *arguments(chance), id=f"c{n}", index=2 + n)
    events += CONVERSE.end("tool_use", inputTokens=seed, outputTokens=7, cacheReadInputTokens=64)
    ours = our_reading(rig, CONVERSE, events)

    theirs = list(sdk.converse_stream(modelId="m", messages=GO)["stream"])
    deltas = [event["contentBlockDelta"] for event in theirs if "contentBlockDelta" in event]

    def joined(index, pick):
        return "".join(pick(d["delta"]) for d in deltas if d["contentBlockIndex"] == index)

    thought = [
        joined(0, lambda d, k=k: d["reasoningContent"].get(k, "")) for k in ("text", "signature")
    ]
    assert (ours.content[0], ours.text) == (Thinking(*thought), joined(1, lambda d: d["text"]))
    starts = [event["contentBlockStart"] for event in theirs if "contentBlockStart" in event]
    assert calls_of(ours) == [
        (
            *start["start"]["toolUse"].values(),
            json.loads(joined(start["contentBlockIndex"], lambda d: d["toolUse"]["input"])),
        )
        for start in starts
    ]
    usage = theirs[-1]["metadata"]["usage"]
    assert ours.usage == Usage(
        usage["inputTokens"], usage["outputTokens"], usage["cacheReadInputTokens"]
    )
    assert ours.raw_stop_reason == theirs[-2]["messageStop"]["stopReason"]


def test_we_read_its_exceptions(rig, sdk):
    answer = stream([*CONVERSE.start(), CONVERSE.error("validationException", "Their words")])
    ours = rig.run(CONVERSE, answer, answer).result
    with pytest.raises(EventStreamError) as theirs:
        list(sdk.converse_stream(modelId="m", messages=GO)["stream"])
    assert theirs.value.response["Error"]["Message"] in ours.error


def with_blobs(value):
    if isinstance(value, dict):
        blobs = ("bytes", "redactedContent")
        return {k: b64decode(v) if k in blobs else with_blobs(v) for k, v in value.items()}
    return list(map(with_blobs, value)) if isinstance(value, list) else value


@pytest.mark.parametrize("tools", [[NOTE], []], ids=["tools", "h9"])
@pytest.mark.parametrize("model", [CLAUDE, "anthropic.claude-opus-5", "amazon.nova-2-lite", ARN])
def test_it_takes_our_request_and_sends_the_same(rig, sdk, model, tools):
    schema = shape_of(list[str] | None).for_model
    messages = [*FOREIGN_TURN, UserMessage([PDF, WAV])]
    ours = body_of(
        model_of(bedrock, model), messages, tools, thinking_level="high", output_schema=schema
    )
    rig.server.answers[:] = [CONVERSE.says()]
    list(sdk.converse_stream(modelId=model, **with_blobs(ours))["stream"])  # it checks every shape
    assert rig.requests[0].body == ours and "outputConfig" in ours


def test_it_takes_our_sealed_reasoning(rig, sdk):
    sealed = CONVERSE.block(1, {"reasoningContent": {"redactedContent": "YQ=="}})
    first = CONVERSE.reply(*CONVERSE.thinking("Hm."), *sealed, *CONVERSE.call("note", index=2))
    rig.run(CONVERSE, first, CONVERSE.says(), CONVERSE.says())
    list(sdk.converse_stream(modelId="m", **with_blobs(rig.requests[1].body))["stream"])
    assert rig.requests[2].body == rig.requests[1].body


def assert_signed(rig, seen, credentials):
    """As the service checks it: from what arrived, trusting no hash in a header."""
    scope, names, signature = re.findall(r"=([^,]+)", seen.headers["Authorization"])
    headers = {name: seen.headers[name] for name in names.split(";")}
    request = AWSRequest("POST", rig.server.origin + seen.path, headers, seen.raw)
    request.context["timestamp"] = seen.headers["X-Amz-Date"]
    auth = SigV4Auth(credentials, "bedrock", "eu-west-1")
    canonical = auth.canonical_request(request)
    assert canonical.endswith(auth.payload(request)) and scope == auth.scope(request)
    assert signature == auth.signature(auth.string_to_sign(request, canonical), request)
    assert seen.headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=")
    assert "host" in headers and headers.get("x-amz-security-token") == credentials.token


@pytest.mark.parametrize("model", [CLAUDE, ARN])
def test_our_signature_and_path_are_its_own(rig, sdk, env, model):
    long = CONVERSE.reply(*CONVERSE.call("note", json.dumps({"text": "x" * 2**17})))
    short = CONVERSE.reply(*CONVERSE.call("note"))
    run(rig, env | KEYS, long, short, CONVERSE.says(), CONVERSE.says(), model=model)
    list(sdk.converse_stream(modelId=model, messages=GO)["stream"])
    *ours, theirs = rig.requests
    assert [seen.path for seen in ours] == [theirs.path] * 3
    for seen in ours:
        assert_signed(rig, seen, Credentials(KEY_ID, SECRET, TOKEN))
    assert_signed(rig, theirs, Credentials(KEY_ID, SECRET))


def profile(env, tmp_path, program):
    (tmp_path / "sign_in.py").write_text(program)
    command = f"{sys.executable} {tmp_path / 'sign_in.py'}"
    (tmp_path / "aws-config").write_text(f"[profile work]\ncredential_process = {command}\n")
    return env | {"AWS_PROFILE": "work"}


@pytest.mark.parametrize(("minutes", "renewed"), [(60, False), (5, True)])
def test_a_profiles_credentials_are_renewed_near_their_end(rig, env, tmp_path, minutes, renewed):
    end = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
    fixed = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET, "Expiration": end}
    program = (
        f"import json, os; print(json.dumps({fixed} | {{'SessionToken': os.urandom(9).hex()}}))"
    )
    run(
        rig,
        profile(env, tmp_path, program),
        CONVERSE.reply(*CONVERSE.call("note")),
        CONVERSE.says(),
    )
    first, second = (seen.headers["X-Amz-Security-Token"] for seen in rig.requests)
    assert (first != second) == renewed
    assert_signed(rig, rig.requests[1], Credentials(KEY_ID, SECRET, second))


def test_credentials_are_fetched_off_the_loop(rig, env, tmp_path):
    """The program ends only once the loop, while waiting for it, has answered it."""
    asked, answered = tmp_path / "asked", tmp_path / "answered"
    keys = json.dumps({"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET})
    program = f"""import os, time
open({str(asked)!r}, "w").close()
for _ in range(500):
    if os.path.exists({str(answered)!r}):
        print({keys!r})
        break
    time.sleep(0.01)"""
    signer = aws_signer(profile(env, tmp_path, program), "eu-west-1")

    async def main():
        signing = asyncio.ensure_future(signer(rig.server.url, (b"", b"{}")))
        while not (asked.exists() or signing.done()):
            await asyncio.sleep(0.01)
        answered.touch()
        return await signing

    assert KEY_ID in asyncio.run(main())["Authorization"]


def test_no_secret_is_in_an_error_or_a_log(rig, env, tmp_path, caplog):
    caplog.set_level("DEBUG")
    echo = whole(403, {"message": f"The canonical string was x-amz-security-token:{TOKEN}"})
    broken = profile(env, tmp_path, f"import sys; sys.exit({SECRET!r})")
    for settings, said in ((env | KEYS, "canonical string"), (broken, "CredentialRetrievalError")):
        played = run(rig, settings, echo)
        assert said in played.result.error
        assert not any(secret in f"{played.events}{caplog.text}" for secret in (TOKEN, SECRET))


def test_the_processs_keys_are_not_the_runtimes(rig, env, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ProviderError, match=r"No AWS credentials.*AWS_PROFILE"):
        asyncio.run(aws_signer(env, "eu-west-1")(rig.server.url, (b"", b"{}")))


def test_without_the_library(env, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(InputError, match=r"ergo-agent\[bedrock\]"):
        aws_signer(env, "eu-west-1")
