import os
import subprocess

import pytest

from ergo_runtime import Options, tool
from ergo_runtime.events import Replied
from ergo_runtime.sessions.store import MemoryStore

from .. import real_model
from ..core.kit import play, write_agent

PROVIDERS = ["openai-chat", "openai", "anthropic"]
CITIES = ["Paris", "Berlin", "Madrid", "London"]


@pytest.fixture(scope="module")
def built():
    return real_model.build()


@pytest.fixture(scope="module")
def base_url(built):
    with real_model.serving(*built) as url:
        yield url


@pytest.fixture
def ask(tmp_path, base_url):
    """Has the model look up a city's weather, and checks that it did."""
    write_agent(tmp_path, "agent", "You are a helpful assistant.", tools="get_weather")
    # The prompt names the folder, and a model this small should get the same one every time.
    settings = {"base_url": base_url, "store": MemoryStore(), "env": {}, "cwd": "/"}

    def run(provider, city, session=None):
        asked = []

        @tool(tier="read_only")
        def get_weather(city: str) -> str:
            """Get the weather in a city."""
            asked.append(city)
            return f"It is 23 C and sunny in {city}."

        played = play(
            tmp_path,
            None,
            prompt=f"What is the weather in {city}? Use the get_weather tool.",
            session=session,
            model=f"{provider}/smol",
            tools=[get_weather],
            options=Options(max_agent_turns=4),
            **settings,
        )
        assert played.result.status == "completed", played.result
        assert asked == [city] and "23" in played.result.text, played.of(Replied)
        return played

    return run


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_real_tool_call(ask, provider):
    assert all(event.message.usage.output for event in ask(provider, "Paris").of(Replied))


def test_h6_the_protocol_changes_in_mid_session(ask):
    session, sizes = None, []
    for provider, city in zip([*PROVIDERS, PROVIDERS[0]], CITIES, strict=True):
        played = ask(provider, city, session)
        session, usage = played.result.session_id, played.of(Replied)[0].message.usage
        sizes.append(usage.input + usage.cache_read)
    assert sizes == sorted(set(sizes))  # the server was sent the history each time


def test_the_command_serves_a_gguf_file_and_leaves_no_server(ergo, built):
    program, model = built
    link = ergo.cwd / "smol.gguf"
    link.symlink_to(model)
    write_agent(ergo.cwd / "root", "agent", "Answer in one word.", tools="[]")
    env = {
        "PATH": f"{program.parent}{os.pathsep}{ergo.env['PATH']}",
        "LLAMA_ARG_TOP_K": "1",
        "LLAMA_ARG_CTX_SIZE": "2048",
    }
    question = "What is the capital of France?"
    done = ergo("run", "--root", "root", "-m", "local/smol.gguf", question, env=env)
    assert "Paris" in done.stdout and "Loading" in done.stderr
    assert str(link) not in subprocess.check_output(["ps", "-Awwo", "args"], text=True)

    (ergo.cwd / "cut.gguf").write_bytes(model.read_bytes()[: 2**22])
    failed = ergo("run", "--root", "root", "-m", "local/cut.gguf", question, env=env, code=1)
    assert "could not start" in failed.stderr and "error loading model" in failed.stderr
