import os

import pytest

from ergo_runtime import MemoryStore, Runtime
from ergo_runtime.events import Compacted

from .. import real_model
from ..core.kit import play, write_agent

TOO_LONG = "hello " * 20_000
CAPITALS = {"France": "Paris", "Spain": "Madrid", "Italy": "Rome", "Germany": "Berlin"}
DIARY = (
    "The harbour was calm when we left. Our cook baked bread, the mate mended a torn sail, and "
    "two gulls followed us past the lighthouse. By noon a cold wind rose from the north, so we "
    "took shelter behind an island, where an old fisherman sold us crabs and told long stories. "
)


@pytest.fixture(scope="module")
def built():
    return real_model.build()


@pytest.fixture
def root(tmp_path):
    write_agent(tmp_path, "agent", "Answer in one short sentence.", tools="[]")
    return tmp_path


def test_the_window_is_learned_from_the_servers_refusal_on_each_protocol(root, built):
    with real_model.serving(*built) as url:
        for model in ("openai-chat/smol", "openai/smol", "anthropic/smol"):
            runtime = Runtime(root, model=model, base_url=url, env={}, cwd="/")
            failed = runtime.run_sync("agent", TOO_LONG)
            assert "The prompt, of about" in failed.error
            assert f"({runtime.context_window(model)} tokens)" in failed.error
            question = "What is the capital of France?"
            assert "Paris" in runtime.run_sync("agent", question, session=failed.session_id).text


def test_a_local_model_outlives_its_window(root, built):
    program, model = built
    tuning = {"CTX_SIZE": "1024", "N_PREDICT": "80", "TOP_K": "1", "THREADS": "1"}
    env = {f"LLAMA_ARG_{name}": value for name, value in tuning.items()}
    env["PATH"] = f"{program.parent}{os.pathsep}{os.defpath}"
    settings = {"model": f"local/{model}", "env": env, "store": MemoryStore(), "cwd": "/"}
    session, compactions = None, []
    for country, capital in ([*CAPITALS.items()] * 2)[:7]:
        prompt = f"{DIARY * 2}What is the capital of {country}?"
        played = play(root, None, prompt=prompt, session=session, **settings)
        assert capital in played.result.text, played.result
        session = played.result.session_id
        compactions += played.of(Compacted)
    assert compactions
