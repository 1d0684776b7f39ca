"""Names, addresses, keys and proxies."""

import base64
import subprocess
import sys

import pytest

from ergo_runtime import InputError, Options, Runtime
from ergo_runtime.providers.catalog import Catalog

from .kit import write_agent
from .model_server import CHAT, MESSAGES, ModelServer, both_protocols, whole
from .model_server import rig_fixture as rig_fixture

VENDORS = {"OPENAI_API_KEY": "openai-0123456789", "ANTHROPIC_API_KEY": "anthropic-0123456789"}
REMOTE = "http://models.invalid/v1"


def endpoint(name, base_url=None, env=(), main=True):
    """Where requests would go. None is sent."""
    return Catalog(dict(env)).model(name, base_url=base_url, idle_timeout=1, main=main).endpoint


def key_of(request):
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return bearer or request.headers.get("x-api-key")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("", "-m PROVIDER/ID or ERGO_MODEL.*model=.*--base-url or ERGO_BASE_URL"),
        ("gpt-5", "'gpt-5' is not PROVIDER/ID"),
        ("anthropic/", "is not PROVIDER/ID"),
        ("OpenAI/gpt-5", "no key for api.openai.com. Set OPENAI_API_KEY"),
        ("antropic/m", "Did you mean 'anthropic'"),
        ("anthropic/m", "no key for api.anthropic.com. Set ANTHROPIC_API_KEY"),
        ("openai-chat/m", "no key for api.openai.com. Set OPENAI_API_KEY"),
    ],
)
def test_models_that_cannot_be_used(name, words):
    with pytest.raises(InputError, match=words):
        endpoint(name)


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8080/hunter2",
        "ftp://host/hunter2",
        "http:///hunter2",
        "http://host:hunter2",
        "http://host:99999",
        "http://[::1",
        "http://a..b",
        "http://a b",
        "http://me:hunter2@host",
        "http://me:1#hunter2@host",
        "http://host/v1?api_key=hunter2",
        "http://host/v1?v=1&Access%2DToken=hunter2",
        "http://host/v1?x=sk-hunter2",
        "http://host/sk-hunter2-0123456789abcdef/v1",
    ],
)
def test_bad_urls_are_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="The base URL") as caught:
        endpoint("openai-chat/m", url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("wire", "given", "path"),
    [
        (CHAT, "/v1/", "/v1/chat/completions"),
        (CHAT, "", "/chat/completions"),
        (CHAT, "/v1/chat/completions", "/v1/chat/completions"),
        (CHAT, "/x?api-version=1", "/x/chat/completions?api-version=1"),
        (MESSAGES, "/", "/v1/messages"),
        (MESSAGES, "/v1/", "/v1/messages"),
        (MESSAGES, "/v", "/v/v1/messages"),
    ],
)
def test_spellings_of_names_and_urls(rig, wire, given, path):
    name = wire.model.upper() + "/Model:8b"
    played = rig.run(wire, wire.says(), model=name, base_url=rig.server.origin + given)
    assert (rig.requests[0].path, rig.requests[0].body["model"]) == (path, "M/Model:8b")
    assert played.replies[0].model == wire.model[:-1] + "M/Model:8b"


@both_protocols
@pytest.mark.parametrize(("api_key", "sent"), [(" given\n", "given"), (None, "ours"), ("", "ours")])
def test_the_runs_own_key_goes_to_any_address(rig, wire, api_key, sent):
    rig.run(wire, wire.says(), api_key=api_key, env={**VENDORS, "ERGO_API_KEY": "ours\r\n"})
    assert key_of(rig.requests[0]) == sent


def test_s18_a_vendors_key_is_held_back_and_a_401_says_so(rig):
    error = rig.run(CHAT, whole(401), env=VENDORS).result.error
    assert "0123456789" not in str(rig.requests[0].headers)
    assert "OPENAI_API_KEY is not for this address" in error and "Set ERGO_API_KEY" in error


def test_anthropics_key_goes_to_a_gateway_on_this_machine(rig):
    rig.run(MESSAGES, MESSAGES.says(), env=VENDORS)
    assert key_of(rig.requests[0]) == VENDORS["ANTHROPIC_API_KEY"]


@pytest.mark.parametrize(("wire", "vendor"), [(CHAT, "OPENAI"), (MESSAGES, "ANTHROPIC")])
def test_a_vendors_url_variable_is_the_default_and_gets_its_key(rig, wire, vendor):
    rig.run(wire, wire.says(), base_url=None, env={**VENDORS, f"{vendor}_BASE_URL": rig.server.url})
    assert key_of(rig.requests[0]) == VENDORS[f"{vendor}_API_KEY"]


@pytest.mark.parametrize(
    ("name", "url", "sent"),
    [
        ("openai-chat/m", None, True),
        ("openai-chat/m", "HTTPS://API.openai.com:443/v1/", True),
        ("openai-chat/m", "http://api.openai.com/v1", False),
        ("openai-chat/m", "https://api.openai.com.invalid/v1", False),
        ("openai-chat/m", "https://api.anthropic.com/v1", False),
        ("anthropic/m", "https://gateway.invalid/mine/v1/", True),
        ("anthropic/m", "https://gateway.invalid/theirs", False),
        ("anthropic/m", "http://[::1]:1", True),
        ("anthropic/m", "http://127.0.0.1.invalid", False),
    ],
)
def test_s18_where_a_vendors_key_would_go(name, url, sent):
    env = {**VENDORS, "ANTHROPIC_BASE_URL": "https://gateway.invalid/mine"}
    assert (endpoint(name, url, env).key is not None) == sent


def test_a_routed_delegate_gets_neither_the_runs_key_nor_its_address(rig):
    write_agent(rig.root, "agent", tools="subagent", delegates="helper", role="sub")
    write_agent(rig.root, "helper", tools="none", provider="anthropic", model="m")
    delegation = CHAT.reply(*CHAT.call("subagent", '{"agent":"helper","task":"Help."}'))
    with ModelServer() as other:
        other.answers.append(MESSAGES.says())
        env = {"ERGO_API_KEY": "ours", "ANTHROPIC_BASE_URL": other.url}
        rig.run(CHAT, delegation, CHAT.says(), env=env)
    assert [key_of(request) for request in rig.requests + other.requests] == ["ours", "ours", None]


@pytest.mark.parametrize("key", ["hunter2\nX-Other: 1", "hunter2…"])
def test_a_key_that_cannot_be_a_header(rig, key):
    with pytest.raises(InputError, match="The key in ERGO_API_KEY") as caught:
        rig.run(CHAT, env={"ERGO_API_KEY": key})
    assert "hunter2" not in str(caught.value) and rig.requests == []


@both_protocols
@pytest.mark.parametrize("key", ["hunter2", "hunter2-0123456789"])
def test_an_echoed_key_stays_out_of_errors(rig, wire, key):
    error = wire.error("authentication_error", f"Bad key {key}. " * 200)
    for answer in (whole(401, error), wire.reply(error), wire.reply(f"{{{key}"), whole(200, key)):
        played = rig.run(wire, answer, api_key=key, options=Options(retries=0))
        assert "[key]" in played.result.error and "hunt" not in repr(played.events)


def test_secrets_are_the_long_keys():
    catalog = Catalog({**VENDORS, "ERGO_API_KEY": "none"}, " given-0123456789 ")
    assert set(catalog.secrets) == {*VENDORS.values(), "given-0123456789"}


def test_no_cookies_and_no_netrc(rig, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    env = {"HTTP_PROXY": rig.server.origin}  # for a host with a name: numbers never get cookies
    rig.run(CHAT, whole(500, Set_Cookie="a=b"), CHAT.says(), base_url=REMOTE, env=env)
    assert not {"Cookie", "Authorization"} & set(rig.requests[1].headers)


def test_requests_go_through_the_proxy(rig):
    env = {"http_proxy": rig.server.origin.replace("http://", "me:hunter2@")}
    assert rig.run(CHAT, CHAT.says(), base_url=REMOTE, env=env).result.text == "Done."
    [request] = rig.requests
    assert request.path == f"{REMOTE}/chat/completions"
    assert base64.b64decode(request.headers["Proxy-Authorization"][6:]) == b"me:hunter2"


def test_a_proxy_that_refuses_a_tunnel_sees_no_key(rig):
    env = {"HTTPS_PROXY": rig.server.origin.replace("//", "//me:hunter2@"), "ERGO_API_KEY": "ours"}
    error = rig.run(CHAT, whole(407), base_url="https://models.invalid", env=env).result.error
    assert "The proxy answered HTTP 407" in error and "hunter2" not in error
    assert (rig.requests[0].path, key_of(rig.requests[0])) == ("models.invalid:443", None)


@pytest.mark.parametrize(
    ("url", "no_proxy", "direct"),
    [
        (REMOTE, "other, .INVALID", True),
        (REMOTE, "models.invalid:80", True),
        (REMOTE, "*", True),
        (REMOTE, "dels.invalid,models.invalid:81", False),
        ("http://localhost:1", "", True),
        ("http://192.0.2.7:8000", "other, 192.0.2.0/24", True),
        ("http://192.0.2.7:8000", "192.0.2.7:8000", True),
        ("http://192.0.2.7:8000", "192.0.2.8/29, 2.7, 2001:db8::/32, a/b", False),
        ("http://[2001:db8::7]", "2001:DB8::/32", True),
        ("http://[2001:db8::7]", "[2001:db8::7]", True),
    ],
)
def test_no_proxy(url, no_proxy, direct):
    env = {"HTTP_PROXY": "http://proxy.invalid", "NO_PROXY": no_proxy}
    assert (endpoint("openai-chat/m", url, env).proxy is None) == direct


def test_aiohttp_and_protocols_are_imported_on_use():
    code = "import sys, ergo_runtime as e; e.Runtime(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ergo_runtime.providers.catalog" in loaded
    assert not {"aiohttp", "ergo_runtime.providers.wire"} & set(loaded)


def test_a_runtimes_key_and_address_stay_with_its_provider_when_a_run_names_another(rig):
    with ModelServer() as other:
        other.answers[:] = [MESSAGES.says()]
        env = {"ANTHROPIC_BASE_URL": other.origin, "ANTHROPIC_API_KEY": "theirs"}
        runtime = Runtime(rig.root, **rig.settings(CHAT, CHAT.says(), api_key="ours", env=env))
        assert runtime.run_sync("agent", "Go.", model="anthropic/m").text == "Done."
    assert other.requests[0].headers["x-api-key"] == "theirs" and not rig.requests
    assert runtime.run_sync("agent", "Go.", model="OpenAI-Chat/b").text == "Done."
    assert rig.requests[0].headers["Authorization"] == "Bearer ours"
