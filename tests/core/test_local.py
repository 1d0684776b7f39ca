import asyncio
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from ergo_runtime import Options, Runtime
from ergo_runtime.errors import InputError
from ergo_runtime.events import AttemptFailed, Notice
from ergo_runtime.messages import AssistantMessage, Image, Text, ToolCall, ToolResult, UserMessage
from ergo_runtime.providers.catalog import Catalog
from ergo_runtime.providers.config import ModelConfig
from ergo_runtime.providers.local import hub as local_hub
from ergo_runtime.providers.model import Request

from .kit import play, write_agent
from .model_server import HOLD, whole
from .services import KEY, Llama, Site, cut, eventually, fetched, listing

WEIGHTS = b"GGUF" + bytes(range(256)) * 40
ONE = {"m-Q4_K_M.gguf": WEIGHTS}


@pytest.fixture
def llama(tmp_path, root, workspace):
    write_agent(root, "agent", tools="[]")
    (workspace / "m.gguf").write_bytes(WEIGHTS)
    return Llama(tmp_path / "bin")


@pytest.fixture
def hub():
    with Site() as site:
        yield site


@pytest.fixture
def settings(llama, hub, tmp_path):
    return {
        "model": "local/m.gguf",
        "env": {"PATH": str(llama.folder), "HF_ENDPOINT": hub.origin, "HF_TOKEN": KEY},
        "models": ModelConfig(cache=tmp_path / "cache"),
        "options": Options(max_retry_wait=0),
    }


@pytest.fixture
def pull(root, hub, settings):
    def run(*answers, model="local/Owner/Repo"):
        hub.answers[:], hub.requests[:] = answers, []
        return play(root, None, **settings | {"model": model})

    return run


def served(llama):
    argv = llama.starts[-1]["argv"]
    return Path(argv[argv.index("-m") + 1])


def test_concurrent_runs_share_one_private_server_that_ends_with_the_runtime(root, llama, settings):
    settings["env"] |= {"OPENAI_API_KEY": KEY, "LLAMA_ARG_TOOLS": "all", "LLAMA_ARG_THREADS": "1"}

    async def main():
        async with Runtime(root, **settings) as runtime:
            results = await asyncio.gather(*(runtime.start("agent", "Go.") for _ in range(5)))
            assert [result.text for result in results] == ["Done."] * 5 and llama.alive

    asyncio.run(main())
    (start,) = llama.starts
    env, command = start["env"], " ".join(start["argv"])
    assert not llama.alive
    assert "--host 127.0.0.1" in command and "--no-webui" in command
    assert len(env["LLAMA_API_KEY"]) > 30 and env["LLAMA_API_KEY"] not in command
    assert env["LLAMA_ARG_THREADS"] == "1" and "LLAMA_ARG_TOOLS" not in env
    assert KEY not in env.values()


def test_a_closed_runtime_starts_another_server_on_another_loop(root, llama, settings):
    runtime = Runtime(root, **settings)
    assert [runtime.run_sync("agent", "Go.").text for _ in range(2)] == ["Done."] * 2
    assert len({start["env"]["LLAMA_API_KEY"] for start in llama.starts}) == 2 and not llama.alive


def test_a_run_that_never_asks_starts_nothing(root, llama, settings):
    async def main():
        async with Runtime(root, **settings) as runtime:
            run = runtime.start("agent", "Go.")
            run.cancel()
            return await run

    assert asyncio.run(main()).status == "cancelled" and not llama.starts


def test_cancelling_while_the_model_loads_stops_the_server(root, llama, settings, workspace):
    (workspace / "m.gguf").write_bytes(b"GGUF slow")

    async def main():
        async with Runtime(root, **settings) as runtime:
            run = runtime.start("agent", "Go.")
            await asyncio.to_thread(eventually, lambda: llama.alive)
            run.cancel()
            assert (await run).status == "cancelled" and not llama.alive

    asyncio.run(main())


def test_a_model_that_never_loads_is_given_up(root, llama, settings, workspace, monkeypatch):
    monkeypatch.setattr("ergo_runtime.providers.local.server.MAX_LOAD_SECONDS", 0.2)
    (workspace / "m.gguf").write_bytes(b"GGUF slow")
    result = Runtime(root, **settings).run_sync("agent", "Go.")
    assert "not ready after 0.2 s" in result.error and not llama.alive


def test_the_server_ends_when_its_owner_is_killed(root, llama, workspace):
    (workspace / "m.gguf").write_bytes(b"GGUF slow")
    runtime = f"Runtime({str(root)!r}, model='local/m.gguf', env={{'PATH': {str(llama.folder)!r}}})"
    code = f"from ergo_runtime import Runtime; {runtime}.run_sync('agent', 'Go.')"
    with subprocess.Popen([sys.executable, "-c", code]) as owner:
        try:
            eventually(lambda: llama.alive)
        finally:
            owner.kill()
    eventually(lambda: not llama.alive)


def test_h10_an_image_from_a_tool_reaches_the_server_as_a_note(root, llama, settings):
    said = [ToolCall("read", {}, "c1")]
    history = [
        UserMessage([Text("Look.")]),
        AssistantMessage(said),
        ToolResult("c1", "read", [Image("aGk=", "image/png")]),
    ]

    async def main():
        catalog = Catalog(settings["env"])
        try:
            model = catalog.model("local/m.gguf", base_url=None, idle_timeout=30, main=True)
            return await model.reply(Request("agent", "", [], history), Mock())
        finally:
            await catalog.aclose()

    assert asyncio.run(main()).text == "Done."


def test_a_failed_start_is_explained_by_the_servers_output(root, llama, settings, workspace):
    (workspace / "m.gguf").write_bytes(b"GGUF broken")
    result = play(root, None, **settings).result
    assert result.status == "failed" and len(llama.starts) == 1
    assert "unknown architecture" in result.error and "\x1b" not in result.error


def test_s8_a_server_that_dies_is_started_again(root, llama, settings):
    played = play(root, None, prompt="crash", **settings)
    assert played.result.text == "Done." and len(llama.starts) == 2
    assert "out of memory" in repr(played.of(AttemptFailed))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"env": {"PATH": "."}}, "brew install llama.cpp"),
        ({"model": "local/absent.gguf"}, "absent.gguf: There is no such model file"),
        ({"model": "local/page.gguf"}, "not a GGUF file"),
        ({"model": "local/qwen"}, "OWNER/REPO"),
        ({"model": "local/../up"}, "OWNER/REPO"),
        ({"model": "local/a/b:../c"}, "OWNER/REPO"),
        ({"model": "local/a/b", "models": None}, "cache="),
    ],
)
def test_what_is_missing_is_refused_before_the_run(root, settings, workspace, change, words):
    (workspace / "page.gguf").write_text("<html>")
    with pytest.raises(InputError, match=words):
        play(root, None, **settings | change)


def test_a_model_is_downloaded_once_and_the_token_stays_with_the_hub(pull, hub, llama):
    with Site(whole(200, WEIGHTS)) as store:
        away = whole(302, Location=f"{store.origin}/blob?sign=a%2Fb%3D")
        played = pull(listing(ONE), whole(307, Location="/moved"), away)
    assert played.result.text == "Done." and served(llama).read_bytes() == WEIGHTS
    assert "Downloading m-Q4_K_M.gguf" in played.of(Notice)[0].text
    assert [request.path for request in hub.requests] == [
        "/api/models/Owner/Repo?blobs=true",
        "/Owner/Repo/resolve/abc123/m-Q4_K_M.gguf",
        "/moved",
    ]
    assert {request.headers["Authorization"] for request in hub.requests} == {f"Bearer {KEY}"}
    (elsewhere,) = store.requests
    assert elsewhere.path == "/blob?sign=a%2Fb%3D" and "Authorization" not in elsewhere.headers
    assert pull(model="local/owner/repo").result.text == "Done." and not hub.requests


@pytest.mark.parametrize(
    ("quant", "names", "chosen"),
    [
        ("", "m-Q8_0 mmproj-Q4_K_M model.q4_k_m", "model.q4_k_m"),
        ("", "m-F16 m-Q8_0", "m-Q8_0"),
        ("", "only mmproj-F16", "only"),
        (":f16", "m-BF16 model-F16", "model-F16"),
        (":Q6_K", "m-Q6_K_L model-Q6_K", "model-Q6_K"),
    ],
)
def test_the_quantisation_is_chosen_by_whole_words(pull, hub, quant, names, chosen):
    files = {f"{name}.gguf": WEIGHTS for name in names.split()}
    pull(listing(files), whole(200, WEIGHTS), model=f"local/a/b{quant}")
    assert fetched(hub) == [f"{chosen}.gguf"]


def test_split_files_lie_side_by_side_in_the_cache_whatever_their_names(pull, llama, tmp_path):
    parts = {f"../../../Q4_K_M/m-0000{n}-of-00002.gguf": WEIGHTS * n for n in (1, 2)}
    assert pull(listing(parts), *(whole(200, data) for data in parts.values())).result.text
    first = served(llama)
    second = first.with_name(first.name.replace("-00001-of-", "-00002-of-"))
    assert first.parent == tmp_path / "cache/owner/repo"
    assert (first.read_bytes(), second.read_bytes()) == tuple(parts.values())


@pytest.mark.parametrize(
    "rest", [whole(206, WEIGHTS[4000:]), whole(200, WEIGHTS)], ids=["206", "200"]
)
def test_a_cut_download_goes_on_or_starts_over(pull, hub, llama, rest):
    assert pull(listing(ONE), cut(WEIGHTS, 4000), listing(ONE), rest).result.text == "Done."
    assert hub.requests[-1].headers["Range"] == "bytes=4000-"
    assert served(llama).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([whole(401, {"error": f"Invalid token {KEY}"})], "HF_TOKEN"),
        ([whole(200, b"<html>Sign in</html>")], "HTML page"),
        ([listing({})], "has no GGUF model"),
        ([listing({"a-F16.gguf": b"1", "a-Q2_K.gguf": b"2"})], "a-F16.gguf, a-Q2_K.gguf"),
        ([listing({"m-00001-of-00002.gguf": b"1"})], "lacks some parts"),
        ([listing(ONE), whole(200, WEIGHTS[::-1])], "checksum"),
        ([listing(ONE), whole(200, WEIGHTS[:-1])], "checksum"),
        ([listing(ONE), [b"HTTP/1.0 200 OK\r\n\r\n" + WEIGHTS * 2, HOLD]], "checksum"),
        ([whole(302, Location="/again")] * 9, "redirects without end"),
        ([whole(302, Location="file:///model")], "not secure"),
    ],
)
def test_a_bad_download_is_explained_and_leaves_no_model(pull, llama, tmp_path, answers, words):
    result = pull(*answers).result
    assert result.status == "failed" and words in result.error and KEY not in result.error
    assert [path.name for path in (tmp_path / "cache/owner/repo").iterdir()] == ["lock"]
    assert not llama.starts


def test_progress_is_told_by_time_and_in_steps(pull, monkeypatch):
    head = whole(200, WEIGHTS)[0][: -len(WEIGHTS)]
    pieces = [
        step for at in range(0, len(WEIGHTS), 100) for step in (WEIGHTS[at : at + 100], 0.001)
    ]

    def progress(model):
        notices = pull(listing(ONE), [head, *pieces], model=model).of(Notice)
        return [notice for notice in notices if "%" in notice.text]

    monkeypatch.setattr(local_hub, "_NOTICE_SECONDS", 3600)
    assert not progress("local/a/quick")
    monkeypatch.setattr(local_hub, "_NOTICE_SECONDS", 0)
    assert 1 <= len(progress("local/a/long")) <= 20


def test_a_second_process_waits_and_takes_over_a_killed_download(root, hub, llama, settings):
    cache, env = settings["models"].cache, settings["env"]
    hub.answers[:] = listing({"m.gguf": WEIGHTS * 9}), cut(WEIGHTS * 9, 30_000, HOLD)
    code = (
        "from pathlib import Path; from ergo_runtime import Runtime\n"
        "from ergo_runtime.providers.config import ModelConfig\n"
        f"Runtime({str(root)!r}, model='local/a/b', env={env!r},"
        f" models=ModelConfig(cache=Path({str(cache)!r}))).run_sync('agent', 'Go.')"
    )

    async def second(first):
        async with Runtime(root, **settings | {"model": "local/a/b"}) as runtime:
            async for event in runtime.start("agent", "Go."):
                if isinstance(event, Notice) and "Waiting" in event.text:
                    assert len(hub.requests) == 2 and not list(cache.rglob("*.gguf"))
                    first.kill()
            return event

    with subprocess.Popen([sys.executable, "-c", code]) as first:
        try:
            eventually(lambda: any(path.stat().st_size for path in cache.rglob("*.partial")))
            hub.answers[:] = listing({"m.gguf": WEIGHTS * 9}), whole(200, WEIGHTS * 9)
            assert asyncio.run(second(first)).text == "Done."
        finally:
            first.kill()
    assert "Range" in hub.requests[-1].headers and served(llama).read_bytes() == WEIGHTS * 9
