import asyncio
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import ergo_runtime
from ergo_runtime import (
    AssistantMessage,
    Binding,
    Decision,
    FileStore,
    InputError,
    Profile,
    Runtime,
    Text,
    ask,
    tool,
)
from ergo_runtime.providers.catalog import Catalog
from ergo_runtime.testing import ScriptedModel, call

from .model_server import CHAT, ModelServer

PLAIN = Profile(name="plain", instructions="Help.")
TEAM = [
    Profile(name="top", role="main", instructions="", tools="subagent", delegates="mid"),
    Profile(name="mid", role="sub", instructions="", tools="subagent", delegates="leaf"),
    Profile(name="leaf", instructions="", tools="send"),
]
AWS = {"AWS_BEARER_TOKEN_BEDROCK": "not-a-real-token", "AWS_REGION": "us-east-1"}


class Echo:
    async def reply(self, request, deltas):
        await asyncio.sleep(0.001)
        return AssistantMessage([Text(request.messages[-1].content[0].text)])


@tool(tier="external")
def send() -> None: ...


def test_every_public_name_is_there():
    assert all(getattr(ergo_runtime, name) for name in ergo_runtime.__all__)


def test_the_core_needs_an_agent_and_start_needs_a_loop():
    with pytest.raises(InputError, match="no default agent"):
        Runtime(agents=[PLAIN], model=Echo()).run_sync("Hello.")
    runtime = Runtime(agents=[PLAIN], default_agent="plain", model=Echo())
    assert runtime.run_sync("Hello.").text == "Hello."
    with pytest.raises(InputError, match="run_sync"):
        runtime.start("Hello.")


@pytest.mark.parametrize(
    "fields",
    [{"name": "a b"}, {"role": "boss"}, {"tools": [send]}, {"delegates": "x"}, {"instructions": 3}],
)
def test_a_bad_agent_in_code_fails_at_once(fields):
    with pytest.raises(InputError):
        Runtime(agents=[Profile(**{"name": "a", "instructions": "", **fields})])


def test_one_runtime_serves_threads_and_a_running_loop():
    with ModelServer() as server:
        server.answers[:] = [CHAT.says("Hi.")] * 17
        runtime = Runtime(model="openai-chat/m", base_url=server.url, env={})

        def greet(_=None):
            return runtime.sync(lambda r: ask(r, "Hello."))

        async def cell():
            return greet()

        with ThreadPoolExecutor(8) as pool:
            assert [*pool.map(greet, range(16)), asyncio.run(cell())] == ["Hi."] * 17


@pytest.mark.parametrize("start", ["main()", "asyncio.new_event_loop().run_until_complete(cell())"])
def test_ctrl_c_cancels_a_sync_run_and_leaves_its_session_usable(start):
    script = f"""
import asyncio, signal
from ergo_runtime import Profile, Runtime
from ergo_runtime.testing import ScriptedModel
signal.signal(signal.SIGINT, signal.default_int_handler)
async def hang(request):
    await asyncio.sleep(0.05)
    print(request.session_id, flush=True)
    await asyncio.Event().wait()
def main():
    runtime = Runtime(model=ScriptedModel([hang, "Again."]))
    agent = Profile(name="a", instructions="")
    try:
        runtime.run_sync(agent, "Go.")
    except KeyboardInterrupt:
        print(runtime.run_sync(agent, "Go.", session=input()).text)
async def cell():
    main()
{start}
"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as child:
        session = child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.communicate(session, timeout=30) == ("Again.\n", "")


def test_blocking_tools_do_not_stall_other_runs():
    """More of them than a thread pool holds, and none ends until another run has."""
    blocked, release = threading.Semaphore(0), threading.Event()

    @tool(tier="read_only")
    def block() -> bool:
        blocked.release()
        return release.wait(30)

    async def main(runtime):
        agent = Profile(name="a", instructions="", tools=("block",))
        script = [call("block"), lambda request: request.messages[-1].text]
        runs = [runtime.start(agent, "Go.", model=ScriptedModel(script)) for _ in range(40)]
        assert await asyncio.to_thread(lambda: all(blocked.acquire(timeout=20) for _ in runs))
        assert await ask(runtime, "Meanwhile.") == "Meanwhile."
        release.set()
        return [await run.value() for run in runs]

    assert Runtime(tools=[block], model=Echo()).sync(main) == ["true"] * 40


def test_a_host_resolves_each_agent_and_a_resume_keeps_its_choices(tmp_path):
    def runtime(version, name, leaf):
        def resolve(agent, tenant):
            model = {"mid": f"openai-chat/{name}", "leaf": leaf}.get(agent.name)
            return Binding(instructions=f"{agent.name} {version} for {tenant}", model=model)

        return Runtime(
            agents=TEAM,
            tools=[send],
            resolve=resolve if version else None,
            model="openai-chat/usual",
            base_url=server.url,
            store=FileStore(tmp_path / "s"),
            env={},
        )

    def hands_to(name):
        return CHAT.reply(*CHAT.call("subagent", f'{{"agent":"{name}","task":"Go."}}'))

    with ModelServer() as server:
        server.answers[:] = [hands_to("mid"), hands_to("leaf"), CHAT.says(), CHAT.says("All done.")]
        paused = runtime("v1", "a", ScriptedModel([call("send")])).run_sync(
            "top", "Go.", deps="acme"
        )

        def resume(runtime):
            yes = {paused.approvals[0].id: Decision(True)}
            return runtime.sync(lambda r: r.resume(paused.session_id, yes, deps="acme"))

        with pytest.raises(InputError, match="model object"):
            resume(runtime(None, None, None))
        assert resume(runtime("v2", "b", leaf := ScriptedModel(["Sent."]))).text == "All done."
    sent = [(r.body["model"], r.body["messages"][0]["content"][:15]) for r in server.requests]
    top, mid = ("usual", "top v1 for acme"), ("a", "mid v1 for acme")
    assert sent == [top, mid, mid, top] and leaf.requests[0].system.startswith("leaf v1 for acme")


def test_a_region_decides_the_address_and_is_recorded():
    async def main(runtime):
        run = runtime.start(PLAIN, "Go.")
        run.cancel()  # before any request
        async with runtime.revisit((await run).session_id) as agent:
            return agent.tree.router.check(agent.member.profile).endpoint.address.host

    answers = iter([Binding(model="amazon-bedrock/m", region="eu-west-1")])
    with ModelServer() as proxy:
        env = {**AWS, "HTTPS_PROXY": proxy.url.removesuffix("/v1")}
        host = Runtime(resolve=lambda *_: next(answers), env=env).sync(main)
    assert host == "bedrock-runtime.eu-west-1.amazonaws.com"
    vertex = (
        Catalog({"GOOGLE_CLOUD_PROJECT": "p"}).in_region("europe-west4").route("google-vertex/m")
    )
    assert vertex.address.host == "europe-west4-aiplatform.googleapis.com"


@pytest.mark.parametrize(
    ("model", "region", "env"),
    [
        ("anthropic/m", "eu-west-1", {}),
        ("local/m", "eu-west-1", {}),
        (Echo(), "eu-west-1", {}),
        (None, "eu-west-1", {}),
        ("amazon-bedrock/m", "", AWS),
        ("amazon-bedrock/m", "eu-west-1.example", AWS),
        ("amazon-bedrock/global.anthropic.m", "eu-west-1", AWS),
        ("amazon-bedrock/arn:aws:bedrock:us-east-1:1:inference-profile/m", "eu-west-1", AWS),
        (
            "amazon-bedrock/m",
            "eu-west-1",
            {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "http://127.0.0.1:9"},
        ),
        ("google-vertex/m", "europe-west4", {"GOOGLE_CLOUD_API_KEY": "not-a-real-key"}),
    ],
)
def test_a_region_that_cannot_be_honoured_is_an_error_even_for_a_delegate(model, region, env):
    def resolve(agent, _):
        return Binding(model=model, region=region) if agent.name == "leaf" else None

    with pytest.raises(InputError, match="region"):
        Runtime(agents=TEAM, model=Echo(), resolve=resolve, env=env).run_sync("top", "Go.")
