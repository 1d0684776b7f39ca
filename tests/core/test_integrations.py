import asyncio
import base64
import subprocess
import sys
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from ergo_runtime import Budget, Policy, Runtime
from ergo_runtime.errors import ProviderError
from ergo_runtime.integrations import host_tools
from ergo_runtime.integrations.search import Page, search_tool
from ergo_runtime.integrations.service import Service
from ergo_runtime.testing import ScriptedModel, call

from .kit import BYPASS, play, write_agent
from .model_server import HOLD, closed_port, whole
from .services import KEY, Site, eventually

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


def bocha(origin):
    return {"BOCHA_API_KEY": KEY, "BOCHA_API_BASE_URL": origin}


def searxng(origin):
    return {"SEARXNG_URL": origin}


def openrouter(origin):
    return {"OPENROUTER_API_KEY": KEY, "OPENROUTER_BASE_URL": f"{origin}/api/v1"}


def answered(**message):
    return whole(200, {"choices": [{"message": {"role": "assistant", **message}}]})


def pictures(*images):
    """The first as an object, and any others as the bare URL."""
    urls = [f"data:image/png;base64,{base64.b64encode(image).decode()}" for image in images]
    return answered(
        images=[{"image_url": url if n else {"url": url}} for n, url in enumerate(urls)]
    )


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def use(root, site):
    """Calls the one tool that an environment enables, and gives its result's text."""

    def run(env, answer=(), *, fails=False, policy=BYPASS, **arguments):
        (function,) = host_tools(env(site.origin))
        write_agent(root, "agent", tools=function.__name__)
        site.answers[:] = [answer]
        script = [call(function.__name__, **arguments), "Done."]
        played = play(root, script, tools=[function], policy=policy)
        if played.result.status == "paused":
            return "paused"
        (result,) = played.tool_results
        assert result.is_error == fails and KEY not in result.content[0].text, result
        return result.content[0].text

    return run


def test_tools_cost_nothing_until_they_are_enabled_and_used():
    code = """if 1:
        import sys
        from ergo_runtime.integrations import host_tools
        before = set(sys.modules)
        assert host_tools({"BOCHA_API_KEY": " "}) == [] and set(sys.modules) == before
        tools = host_tools({"BOCHA_API_KEY": "k", "SEARXNG_URL": "u", "OPENROUTER_API_KEY": "k"})
        assert [tool.__name__ for tool in tools] == ["web_search", "generate_image"]
        assert "aiohttp" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bocha_is_asked_in_plan_mode_and_gives_sources(use, site):
    pages = [
        {"name": "One", "url": "https://a.example/1", "snippet": "s", "summary": "Long\n\n2. x"},
        {"name": None, "url": "https://b.example", "datePublished": "2025-02-23T08:18:30+08:00"},
    ]
    answer = whole(200, {"code": 200, "msg": None, "data": {"webPages": {"value": pages}}})
    text = use(bocha, answer, policy=Policy("plan"), query="天气", freshness="oneWeek", count=2)
    assert text == (
        "1. One\nURL: https://a.example/1\nText: Long 2. x\n\n"
        "2. Untitled\nURL: https://b.example\nDate: 2025-02-23"
    )
    (request,) = site.requests
    assert (request.path, request.headers["Authorization"]) == ("/v1/web-search", f"Bearer {KEY}")
    assert request.body == {"query": "天气", "freshness": "oneWeek", "count": 2, "summary": True}


def test_searxng_results_are_cut_to_count_and_length(use, site):
    page = {"title": "T", "url": "https://a.example", "content": "x" * 10**5, "publishedDate": None}
    answer = whole(200, {"results": [page] * 9, "unresponsive_engines": [["a", "timeout"]]})
    text = use(searxng, answer, query="c++ & a=%41#", freshness="oneMonth", count=3)
    assert text.count("URL: https://a.example") == 3 and len(text) < 7000
    asked = urlsplit(site.requests[0].path)
    assert asked.path == "/search" and parse_qs(asked.query) == {
        "q": ["c++ & a=%41#"],
        "format": ["json"],
        "time_range": ["month"],
    }


def test_a_program_brings_its_own_engine():
    class Shelf:
        async def search(self, query, freshness, count, summary):
            return [Page(query, "https://shelf.example")]

    assert asyncio.run(search_tool(Shelf())("Tea")) == "1. Tea\nURL: https://shelf.example"


@pytest.mark.parametrize(
    ("env", "body"),
    [(bocha, {"code": 200, "data": {"webPages": None}}), (searxng, {"results": []})],
)
def test_no_results_is_said(use, env, body):
    assert use(env, whole(200, body), query="q").startswith("No results.")


@pytest.mark.parametrize(
    ("env", "answer", "words"),
    [
        (bocha, whole(401, {"code": "401", "message": f"Bad {KEY}"}), "Check the key in BOCHA_API"),
        (bocha, whole(200, {"code": 403, "msg": f"No money for {KEY}"}), "403: No money for [key]"),
        (bocha, whole(200, b"<!doctype html><p>Sign in"), "an HTML page"),
        (bocha, whole(200, {"ok": KEY}), "BOCHA_API_BASE_URL"),
        (bocha, whole(307, Location="/elsewhere"), "answered 307"),
        (bocha, [b"HTTP/1.0 200 OK\r\n\r\n" + b" " * 9 * 2**20, HOLD], "over 8 MiB"),
        (bocha, [b"not HTTP\r\n\r\n"], "broke off"),
        (searxng, whole(403, b"<!doctype html>Forbidden"), "add json to search.formats"),
        (searxng, whole(200, {"results": [], "unresponsive_engines": [["a", "b"]]}), "(a: b)"),
        (lambda _: searxng("localhost:1"), (), "SEARXNG_URL is not an http"),
        (lambda _: searxng(f"http://127.0.0.1:{closed_port()}"), (), "can't be reached"),
        (lambda origin: bocha(origin) | {"BOCHA_API_KEY": "a\nb"}, (), "line break"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_search_says_why(use, env, answer, words):
    assert words in use(env, answer, fails=True, query="q")


@pytest.mark.parametrize("arguments", [{"query": " "}, {"count": 51}, {"freshness": "soon"}])
def test_bad_arguments_send_nothing(use, site, arguments):
    assert use(bocha, fails=True, **{"query": "q"} | arguments) and not site.requests


def test_a_search_goes_through_the_proxy(use, site):
    def env(origin):
        return {"SEARXNG_URL": "http://search.invalid", "HTTP_PROXY": origin}

    use(env, whole(200, {"results": []}), query="q")
    assert site.requests[0].path.startswith("http://search.invalid/search?")


def test_an_answer_that_trickles_is_given_up(site):
    site.answers[:] = [[b"HTTP/1.0 200 OK\r\n\r\n", *[b" ", 0.02] * 500]]
    service = replace(Service("It", site.origin, "URL", {}), seconds=0.2)
    with pytest.raises(ProviderError, match="did not answer within"):
        asyncio.run(service.ask("/", dict))


def test_cancelling_a_search_closes_its_connection(root, site):
    write_agent(root, "agent", tools="web_search")
    site.answers[:] = [[HOLD]]
    model = ScriptedModel([call("web_search", query="q")])

    async def main():
        async with Runtime(root, model=model, tools=host_tools(bocha(site.origin))) as runtime:
            run = runtime.start("agent", "Go.")
            await asyncio.to_thread(eventually, lambda: site.requests)
            run.cancel()
            assert (await run).status == "cancelled" and site.hung_up.wait(10)

    asyncio.run(main())


def test_images_are_saved_beside_files_and_links_never_over_them(use, site, workspace):
    folder = workspace / "generated-images"
    folder.mkdir()
    (folder / "a-cat.png").write_text("mine")
    (folder / "a-cat-2.png").symlink_to(workspace / "target")
    (workspace / "ref.dat").write_bytes(PNG)
    text = use(
        openrouter, pictures(PNG, PNG), prompt="../A cat!", model="a/b", referencePaths=["ref.dat"]
    )
    assert text == "Saved generated-images/a-cat-3.png, generated-images/a-cat-4.png."
    assert (folder / "a-cat-3.png").read_bytes() == PNG
    assert (folder / "a-cat.png").read_text() == "mine" and not (workspace / "target").exists()
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    content = [
        {"type": "text", "text": "../A cat!"},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    assert site.requests[0].path == "/api/v1/chat/completions" and site.requests[0].body == {
        "model": "a/b",
        "modalities": ["image", "text"],
        "messages": [{"role": "user", "content": content}],
    }


@pytest.mark.parametrize(
    ("policy", "references", "words"),
    [
        (Policy("acceptEdits"), [], "paused"),
        (Policy(allow=("generate_image",)), ["a.png", "../outside.png"], "paused"),
        (Policy("bypassPermissions", deny=("read(a.png)",)), ["a.png"], "Denied"),
        (Policy("bypassPermissions", deny=("write(generated-images/**)",)), [], "A rule denies"),
        (Policy("bypassPermissions", deny=("write",)), [], "A rule denies"),
        (BYPASS, ["a.png", "notes.png"], "notes.png: This is no PNG"),
        (BYPASS, ["absent.png"], "no such file"),
    ],
)
def test_a_refused_image_is_not_paid_for(use, site, workspace, policy, references, words):
    (workspace / "a.png").write_bytes(PNG)
    (workspace / "notes.png").write_text("private")
    said = use(openrouter, fails=True, policy=policy, prompt="p", referencePaths=references)
    assert words in said and not site.requests


def test_references_share_one_limit(use, site, workspace):
    (workspace / "a.png").write_bytes(PNG.ljust(5 << 20))
    said = use(openrouter, fails=True, prompt="p", referencePaths=["a.png"] * 13)
    assert "over 64 MiB" in said and not site.requests


@pytest.mark.parametrize(
    ("bill", "words"),
    [
        ({"prompt_tokens": 5, "completion_tokens": 1290, "cost": 0.5}, "spent $0.5"),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}, "$1.1"),
        ({"cost": "free"}, "what openrouter/a/b costs is unknown"),
    ],
)
def test_an_image_counts_against_the_budget(root, site, workspace, bill, words):
    image = {"image_url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"}
    site.answers[:] = [whole(200, {"choices": [{"message": {"images": [image]}}], "usage": bill})]
    write_agent(root, "agent", tools="generate_image")
    script = [call("generate_image", prompt="p", model="a/b"), "Done."]
    tools = host_tools(openrouter(site.origin))
    result = play(root, script, tools=tools, policy=BYPASS, budget=Budget(cost=0.25)).result
    assert result.limit == "cost" and words in result.error
    assert (workspace / "generated-images/p.png").exists()


def test_images_are_not_saved_through_a_linked_folder(use, site, workspace, tmp_path):
    (workspace / "generated-images").symlink_to(tmp_path)
    assert "a link" in use(openrouter, pictures(PNG), fails=True, prompt="p") and not site.requests


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (whole(401, {"error": {"code": 401, "message": f"No {KEY}"}}), "OPENROUTER_API_KEY"),
        (whole(200, {"error": {"code": 402, "message": "Too poor"}}), "Too poor. Add credit"),
        (pictures(), "sent no PNG"),
        (pictures(b"#!/bin/sh"), "sent no PNG"),
        (answered(content="I won't draw that."), "I won't draw that."),
        (answered(images=[{"image_url": "http://127.0.0.1:9/a.png"}]), "sent no PNG"),
        (answered(images="none"), "did not send the JSON"),
    ],
)
def test_a_failed_image_says_why_and_saves_nothing(use, workspace, answer, words):
    assert words in use(openrouter, answer, fails=True, prompt="p")
    assert not list(workspace.iterdir())


def test_a_redirect_to_another_server_carries_neither_the_key_nor_a_cookie():
    with Site(whole(200, {})) as other:
        there = other.origin.replace("127.0.0.1", "localhost")  # an address gets no cookie anyway
        with Site(whole(302, Location=there, Set_Cookie=f"session={KEY}")) as first:
            service = Service("It", first.origin.replace("127.0.0.1", "localhost"), "URL", {}, KEY)
            assert asyncio.run(service.ask("/search", dict)) == {}
    assert KEY not in str(other.requests[0].headers)
