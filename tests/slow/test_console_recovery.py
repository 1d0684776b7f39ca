"""The chat when things are cut short: lost answers, limits, tokens that end, and restarts."""

import json
import signal

import pytest
from playwright.sync_api import expect

from ..service.access_kit import named
from ..service.kit import Server, call, status
from .browser_kit import console, review
from .console_kit import act, box, button, held, replies, say, staged


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with staged(folder, "--permission-mode", "acceptEdits") as running:
        yield running


@pytest.fixture
def page(browser, server):
    with console(browser, server) as opened:
        yield opened


def test_a_commands_output_is_shown_once_after_a_reload_and_a_break(page, server):
    command = "echo early$((1+1)); while [ ! -e go ]; do sleep 0.1; done"
    act(page, call("bash", command=command), "Ran.")
    expect(page.locator(".output")).to_have_text("early2")
    page.reload()
    expect(page.locator(".output")).to_have_text("early2")
    hide = """(value) => {
        Object.defineProperty(document, "hidden", {value, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    with page.expect_response("**/inbox"):
        page.evaluate(hide, True)
        page.evaluate(hide, False)
    expect(page.locator(".output")).to_have_text("early2")
    (server.ergo.cwd / "go").touch()
    expect(replies(page)).to_have_text(["Ran."])


def test_steering_whose_answer_is_lost_is_read_once_and_may_be_repeated(page, server):
    def lose_answer(route):
        route.fetch()
        route.abort()

    act(page, held("One", "lost", "."))
    expect(replies(page)).to_have_text(["One"])
    say(page, "again", "Alt+Enter")
    expect(box(page)).to_have_value("")
    page.route("**/follow-up", lambda route: route.abort(), times=1)
    say(page, "again", "Alt+Enter")  # the same words, which this time don't arrive
    expect(page.get_by_role("alert")).to_be_visible()
    page.route("**/follow-up", lose_answer, times=1)
    with page.expect_event("requestfailed"):
        button(page, "Try again").click()
    server.model.open("lost")
    expect(button(page, "Send")).to_be_visible()
    button(page, "Try again").click()
    expect(box(page)).to_have_value("")
    expect(replies(page)).to_have_text(["One.", "You said: again", "You said: again"])
    session = page.url.rpartition("/")[2]
    assert len(server.api.get(f"/v1/runs?sessionId={session}")["items"]) == 1
    assert page.evaluate("Object.keys(localStorage)") == ["ergo.token"]


def test_any_queued_message_is_taken_back_whole(page, server):
    act(page, held("Busy", "queue", "."))
    expect(replies(page)).to_have_text(["Busy"])
    for name in ("first", "second"):
        file = {"name": f"{name}.txt", "mimeType": "text/plain", "buffer": b"x"}
        page.locator("input[type=file]").set_input_files(file)
        expect(button(page, f"Remove {name}.txt")).to_be_visible()
        say(page, f"The {name}")
        expect(box(page)).to_have_value("")
    expect(button(page, "Take it back")).to_have_count(2)
    expect(page.get_by_text("Queued, with first.txt")).to_be_visible()
    review(page, "queued")
    button(page, "Take it back").first.click()
    expect(box(page)).to_have_value("The first")
    expect(button(page, "Remove first.txt")).to_be_visible()
    server.model.open("queue")
    expect(replies(page).last).to_contain_text("You said: The second")


def test_a_run_that_fails_before_its_start_gives_the_draft_back(page, server):
    act(page, held("Busy", "doomed", "."))
    expect(replies(page)).to_have_text(["Busy"])
    say(page, "/plan what was typed")
    expect(box(page)).to_have_value("")
    server.ergo.cwd.rename(away := server.ergo.cwd.with_name("away"))
    try:
        server.model.open("doomed")
        expect(page.get_by_role("alert")).to_contain_text("did not start")
    finally:
        away.rename(server.ergo.cwd)
    expect(box(page)).to_have_value("/plan what was typed")
    review(page, "unstarted")


def test_a_stricter_mode_holds_for_the_run_under_way(page, server):
    waits = call("bash", command="while [ ! -e strict ]; do sleep 0.1; done")
    act(page, waits, call("write", path="mode.txt", content="x"), "Done.")
    expect(page.locator(".tool")).to_have_text("bash")
    page.get_by_role("combobox", name="Permission mode").select_option("default")
    expect(page.get_by_text("The permission mode is now Ask first.")).to_be_visible()
    (server.ergo.cwd / "strict").touch()
    expect(page.get_by_role("article", name="lead wants to run write")).to_be_visible()
    review(page, "paused")
    assert not (server.ergo.cwd / "mode.txt").exists()


def test_a_delayed_run_goes_on_at_a_click(page):
    act(page, status(429, then="At last.", **{"Retry-After": "900"}))
    expect(page.get_by_text("It goes on by itself at")).to_be_visible()
    review(page, "delayed")
    button(page, "Go on now").click()
    expect(replies(page)).to_have_text(["At last."])
    expect(button(page, "Go on now")).to_be_hidden()


def test_a_conversation_is_compacted(page):
    for count in (1, 2, 3):
        act(page, "Many words. " * 5000)
        expect(page.locator(".ending")).to_have_count(count)
    say(page, "/compact the words")
    expect(page.get_by_text("Earlier messages were summarised")).to_be_visible()
    expect(box(page)).to_have_value("")
    expect(button(page, "Send")).to_be_visible()
    expect(button(page, "Take it back")).to_be_hidden()


def test_a_move_loads_the_transcript_once(page, server):
    say(page, "left")
    button(page, "Ask again, on a new branch").click()
    expect(page.get_by_text("2 / 2")).to_be_visible()
    expect(button(page, "Previous branch")).to_be_enabled()
    loads = []
    page.on("request", lambda request: "/transcript" in request.url and loads.append(request))
    button(page, "Previous branch").click()
    expect(page.get_by_text("1 / 2")).to_be_visible()
    say(page, "on")
    expect(replies(page)).to_have_text(["You said: left", "You said: on"])
    assert len(loads) == 2  # for the move, and for the first prompt after it


def test_a_token_that_ends_says_so_and_keeps_the_draft(browser, server):
    made = server.api.post("/v1/tokens", {"name": "ada", "scopes": ["run"]})
    with console(browser, server, token=made["token"]) as page:
        act(page, call("questionnaire", questions=[{"id": "a", "prompt": "Which?", "options": []}]))
        expect(page.get_by_text("it lacks the scope approve")).to_be_visible()
        expect(page.get_by_role("link", name="Settings")).to_be_hidden()
        box(page).fill("half a thought")
        server.api.post("/v1/tokens/ada/revoke")
        expect(page.get_by_role("alert")).to_contain_text("has expired or was revoked")
        review(page, "signed-out")
        page.get_by_label("Token").fill(named(server.api, caller="ada").token)
        button(page, "Sign in").click()
        expect(box(page)).to_have_value("half a thought")


def test_a_settings_form_outlasts_a_restart(browser, tmp_path):
    with staged(tmp_path) as server, console(browser, server, "/settings/agents") as page:
        button(page, "Edit").click()
        page.get_by_label("Description").fill("From outside")
        server.stop(signal.SIGKILL)
        with Server(server.ergo, *server.arguments, port=server.port):
            button(page, "Save").click()
            expect(page.get_by_role("dialog")).to_be_hidden()
    saved = json.loads((server.ergo.config / "settings.json").read_text())
    assert saved["ergo"]["externalAgents"]["outsider"]["description"] == "From outside"
