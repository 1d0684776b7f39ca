"""Settings and the first visit, in Chromium. What is saved is then used, and seen by the CLI."""

import json

import pytest
from playwright.sync_api import expect

from ..core.model_server import closed_port
from ..service.access_kit import named
from ..service.kit import Client, Server, call
from ..service.settings_kit import KEY, KeyedPuppet, acp_program, mcp_program
from .browser_kit import console, review
from .console_kit import say
from .oauth_server import protected_server

WORD = "a-word-for-the-server"


@pytest.fixture
def model():
    with KeyedPuppet() as running:
        yield running


@pytest.fixture
def bare(ergo):
    with Server(ergo, "--permission-mode", "bypassPermissions") as server:
        yield server


@pytest.fixture
def server(bare, model):
    lab = {"baseUrl": model.url, "api": "openai-completions", "apiKey": KEY, "models": ["small"]}
    bare.api("PUT", "/v1/settings/providers/lab", lab)
    return bare


def field(place, label):
    return place.get_by_label(label, exact=True)


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def card(page, name):
    return page.get_by_role("listitem", name=name, exact=True)


def tool_result(server, model, tool):
    assert server.api.run(call(tool), "Done.")["status"] == "completed"
    return model.requests[-1].body["messages"][-1]["content"]


def test_the_first_visit_leads_to_a_working_chat(browser, bare, model, ergo):
    with console(browser, bare, token=named(bare.api).token) as page:
        expect(page.get_by_text("Ask an admin")).to_be_visible()
    with console(browser, bare) as page:
        expect(field(page, "Provider")).to_have_value("anthropic")
        review(page, "first-run")
        field(page, "Provider").select_option("vllm")
        field(page, "Base URL").fill(f"127.0.0.1:{closed_port()}")
        field(page, "Model").fill("small")
        press(page, "Test, save and start chatting")
        expect(page.get_by_role("alert")).to_contain_text("Can't connect")

        field(page, "Base URL").fill(model.origin)
        field(page, "API key").fill("a-wrong-key")
        press(page, "Test, save and start chatting")
        expect(page.get_by_role("alert")).to_contain_text("Check the API key")
        expect(field(page, "API key")).to_have_value("a-wrong-key")
        review(page, "first-run-refused")
        assert not (ergo.config / "models.json").exists()

        field(page, "API key").fill(KEY)
        press(page, "List the server's models")
        field(page, "Model").and_(page.locator("select")).select_option("large")
        press(page, "Test, save and start chatting")
        say(page, "Hello there")
        expect(page.get_by_role("main").get_by_text("You said: Hello there")).to_be_visible()
    assert model.requests[-1].body["model"] == "large"
    assert "You said: Hi" in ergo("run", "Hi").stdout


def test_a_provider_is_edited_without_its_key(browser, server, model, ergo):
    path = ergo.config / "models.json"
    with console(browser, server, "/settings") as page:
        press(card(page, "lab"), "Test")
        expect(card(page, "lab")).to_contain_text("It answered")
        review(page, "models")
        press(card(page, "lab"), "Edit")
        form = page.get_by_role("dialog")
        expect(field(form, "API key")).to_have_value("")
        press(form, "List the server's models")
        field(form, "large").check()
        field(form, "Base URL").fill(f"{model.origin}/v2")
        press(form, "Save")
        expect(form.get_by_role("alert")).to_contain_text("isn't sent to a new address")
        review(page, "provider-form")

        field(form, "Base URL").fill(model.url)
        path.write_text(path.read_text().replace('"api":', '"byHand": true, "api":'))
        press(form, "Save")
        press(form, "Save over the other change")
        expect(card(page, "lab")).to_contain_text("small, large")
        expect(form).to_be_hidden()  # the page behind an open dialog takes no input
        field(page, "Default model").fill("lab/large")
        press(page, "Set")
        expect(page.get_by_text("New runs use lab/large.")).to_be_visible()
    assert json.loads(path.read_text())["providers"]["lab"]["byHand"]
    assert server.api.run("Hello.")["text"] == "Hello."


def test_an_mcp_program_is_added_used_and_removed(browser, server, model, ergo):
    command, args = mcp_program(ergo.home)
    with console(browser, server, "/settings/mcp") as page:
        press(page, "Add a server")
        form = page.get_by_role("dialog")
        field(form, "Name").fill("my notes")
        field(form, "Command").fill(command)
        field(form, "Arguments").fill("\n".join(args))
        press(form, "Add a variable")
        field(form, "Name of variable 1").fill("WORD")
        field(form, "Value of variable 1").fill(WORD)
        press(form, "Save")
        expect(form.get_by_role("alert")).to_contain_text("can't be an MCP server's name")
        field(form, "Name").fill("notes")
        press(form, "Test")
        expect(form).to_contain_text("Tell the word")
        review(page, "mcp-program-form")
        press(form, "Save")
        press(card(page, "notes"), "Edit")
        expect(field(form, "Value of variable 1")).to_have_value("")
        press(form, "Save")
        press(card(page, "notes"), "Test")
        expect(card(page, "notes")).to_contain_text("Tell the word")
        review(page, "mcp")

        assert WORD in tool_result(server, model, "mcp__notes__word")
        assert "mcp__notes__word" in ergo("mcp", "tools").stdout
        press(card(page, "notes"), "Remove")
        press(form, "Remove")
        expect(page.get_by_text("None yet.")).to_be_visible()
    assert json.loads(ergo("mcp", "list", "--json").stdout) == []


def test_an_mcp_server_is_signed_in_to_and_out_of(browser, server, model, ergo):
    port = closed_port()
    with protected_server() as issuer, console(browser, server, "/settings/mcp") as page:
        press(page, "Add a server")
        form, guarded = page.get_by_role("dialog"), card(page, "guarded")
        field(form, "Name").fill("guarded")
        field(form, "Type").select_option("http")
        field(form, "URL").fill(issuer.url)
        field(form, "Authentication").select_option("oauth")
        field(form, "Scopes").fill("read write")
        field(form, "Redirect port").fill(str(port))
        review(page, "mcp-oauth-form")
        press(form, "Save")
        press(guarded, "Test")
        expect(guarded).to_contain_text("asks for a sign-in")

        for issuer.accepts, outcome in (
            (False, "Try again, and accept"),
            (True, "with read write"),
        ):
            press(guarded, "Sign in")
            url = guarded.get_by_role("link", name="Open the sign-in page").get_attribute("href")
            review(page, "mcp-sign-in")
            with browser.new_context() as elsewhere:  # the console's may reach only its server
                assert f":{port}/" in elsewhere.new_page().goto(url).url
            expect(guarded).to_contain_text(outcome)
        tool_result(server, model, "mcp__guarded__tokens")
        assert issuer.seen[-1].decode().removeprefix("Bearer ") in issuer.access
        assert "mcp__guarded__tokens" in ergo("mcp", "tools").stdout

        press(guarded, "Sign out")
        expect(guarded).to_contain_text("Signed out of guarded.")
        assert not issuer.access


def test_an_external_agent_is_added_signed_in_and_used(browser, bare, ergo):
    command, args = acp_program(ergo.home / "acp", auth=["browser", "key"], locked="session/new")
    with console(browser, bare, "/settings/agents") as page:
        press(page, "Add an agent")
        form, coder = page.get_by_role("dialog"), card(page, "coder")
        field(form, "Name").fill("coder")
        field(form, "Command").fill(command)
        field(form, "Arguments").fill("\n".join(args))
        field(form, "Workspace root").fill("part")
        press(form, "Test")
        expect(form.get_by_role("alert")).to_contain_text("is not a folder")
        review(page, "agent-form")
        (ergo.cwd / "part").mkdir()
        press(form, "Save")
        press(coder, "Test")
        expect(coder).to_contain_text("asks for a sign-in")
        review(page, "external-agents")
        press(coder, "Sign in: Key")
        expect(coder).to_contain_text("Signs in by key")
        page.goto("/")
        press(page, "Chat with an external agent")
        field(page, "Agent").select_option(label="coder")
        acp_program(ergo.home / "acp", auth=["key"], locked="session/new", never_signed=True)
        say(page, "Hi")
        expect(page.get_by_text("Authentication required").first).to_be_visible()
        press(page, "Sign in to coder")
        expect(page.get_by_text("asks for a sign-in.")).to_be_visible()
        review(page, "chat-sign-in")
        acp_program(ergo.home / "acp", auth=["key"], locked="session/new")
        press(page, "Sign in: Key")
        expect(page.get_by_text("Signed in.")).to_be_visible()
        say(page, "Hi again")
        expect(page.get_by_role("main").get_by_text("Hello.")).to_be_visible()
    assert bare.api.run(agent="coder")["text"] == "Hello."
    assert "Hello." in ergo("run", "-a", "coder", "Hi").stdout


def test_tokens_are_made_and_revoked_and_flags_are_read_only(browser, server):
    with console(browser, server, "/settings/tokens") as page:
        press(page, "Create a token")
        form = page.get_by_role("dialog")
        field(form, "Name").fill("nightly")
        form.get_by_label("approve:").check()
        review(page, "token-form")
        press(form, "Create")
        client = Client(server.port, form.locator("code").inner_text())
        assert client.get("/v1/me")["scopes"] == ["run", "approve"]
        review(page, "token-issued")
        press(form, "Close")
        review(page, "tokens")
        press(card(page, "nightly"), "Revoke")
        press(form, "Revoke")
        expect(card(page, "nightly")).to_contain_text("revoked")
        client.get("/v1/me", code=401)

        page.get_by_role("link", name="Server", exact=True).click()
        expect(page.get_by_text("From the command line")).to_be_visible()
        review(page, "fixed")
