import base64
import re
import signal

import pytest
from playwright.sync_api import expect

from ..service.kit import Server, call, delegate, script, status, until
from .browser_kit import console, review
from .console_kit import act, await_sending, box, button, held, png, replies, say, staged

ANSWER = """## Result

| Name | Count |
| --- | --: |
| bees | 3 |

- [x] counted
- [ ] fed

```python
def count(hive: list[str]) -> int:
    return len(hive) > 0 and "<b>"
```
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("console")) as running:
        yield running


@pytest.fixture
def page(browser, server):
    with console(browser, server) as opened:
        yield opened


def runs_of(server, page):
    return server.api.get(f"/v1/runs?sessionId={page.url.rpartition('/')[2]}")["items"]


def test_an_answer_streams_as_markdown_and_a_reload_loses_nothing(page, server):
    expect(box(page)).to_be_focused()
    review(page, "new")
    act(page, held("It **begins**.\n\n", "stream", ANSWER, thinking="Let me count."))
    expect(replies(page).locator("strong")).to_have_text("begins")
    box(page).fill("half a thought")
    page.reload()
    expect(replies(page)).to_have_text(["It begins."])
    expect(box(page)).to_have_value("half a thought")
    server.model.open("stream")
    expect(page.get_by_text("1.2k tokens")).to_be_visible()
    expect(page.get_by_role("cell", name="bees")).to_be_visible()
    expect(page.locator(".hljs-keyword").first).to_have_text("def")
    button(page, "Copy the code").click()
    code = ANSWER.split("```")[1].removeprefix("python").strip()
    until(lambda: page.evaluate("navigator.clipboard.readText()") == code)
    assert page.locator("pre").text_content() == code
    expect(page.locator(".reasoning")).not_to_contain_text("Let me count.")
    page.get_by_text("Reasoning").click()
    expect(page.locator(".reasoning")).to_contain_text("Let me count.")
    review(page, "chat")


def test_a_run_is_steered_followed_up_and_stopped(page, server):
    act(page, held("One", "steer", " done."))
    expect(replies(page)).to_have_text(["One"])
    say(page, "later", "Alt+Enter")
    expect(page.get_by_text("Follows the answer")).to_be_visible()
    say(page, "never mind")
    expect(button(page, "Take it back")).to_have_count(2)
    button(page, "Take it back").last.click()
    expect(box(page)).to_have_value("never mind")
    box(page).fill("now")
    review(page, "steering")
    button(page, "Steer").click()
    expect(page.get_by_text("Read before its next step")).to_be_visible()
    server.model.open("steer")
    expect(replies(page)).to_have_text(["One done.", "You said: now", "You said: later"])
    expect(button(page, "Send")).to_be_visible()
    act(page, held("Endless", "never", ""))
    expect(replies(page).last).to_have_text("Endless")
    button(page, "Stop").click()
    expect(page.locator(".ending").last).to_contain_text("Stopped")
    ends = [server.api.wait(run)["status"] for run in runs_of(server, page)]
    assert ends == ["cancelled", "completed"]


def test_a_send_whose_answer_is_lost_keeps_the_draft_and_runs_once(page, server):
    def lose_answer(route):
        route.fetch()
        route.abort()

    page.route("**/v1/runs", lose_answer, times=1)
    say(page, "only once")
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")
    page.reload()
    expect(box(page)).to_have_value("only once")
    box(page).press("Enter")
    expect(replies(page)).to_have_text(["You said: only once"])
    expect(box(page)).to_have_value("")
    assert [run["title"] for run in server.api.get("/v1/runs")["items"]].count("only once") == 1


def test_a_failed_run_shows_its_cause_and_can_be_asked_again(page):
    act(page, status(400, then="Better now."))
    expect(page.get_by_role("alert")).to_contain_text("Not now.")
    button(page, "Ask again, on a new branch").click()
    expect(replies(page)).to_have_text(["Better now."])


def test_the_pickers_reach_the_model_within_the_ceiling(page, server):
    modes = page.get_by_label("Permission mode").last.locator("option")
    expect(modes).to_contain_text(["plan", "default"])
    assert not any("bypass" in text for text in modes.all_text_contents())
    page.get_by_role("combobox", name="Agent").select_option("model:plain-model")
    page.get_by_role("combobox", name="Thinking").select_option("high")
    page.get_by_role("combobox", name="Model").select_option(label="Another model…")
    page.get_by_label("Model name").fill("openai-chat/other")
    button(page, "Use it").click()
    say(page, "plainly")
    expect(replies(page)).to_have_text(["You said: plainly"])
    body = server.model.requests[-1].body
    assert (body["model"], body["reasoning_effort"], body.get("tools")) == ("other", "high", None)


def test_files_are_picked_pasted_and_dropped(page, server):
    give = """([type, name, base64]) => {
        const data = new DataTransfer();
        data.items.add(new File([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))], name));
        const event = type === "paste"
            ? new ClipboardEvent(type, {clipboardData: data, bubbles: true})
            : new DragEvent(type, {dataTransfer: data, bubbles: true});
        document.getElementById("prompt").dispatchEvent(event);
    }"""
    chooser = page.locator("input[type=file]")
    chooser.set_input_files({"name": "a.bin", "mimeType": "a/b", "buffer": b"\0\1"})
    expect(page.get_by_role("alert")).to_contain_text("can't attach a file of this kind")
    chooser.set_input_files({"name": "notes.html", "mimeType": "text/html", "buffer": b"<i>x</i>"})
    page.evaluate(give, ["paste", "shot.png", base64.b64encode(png()).decode()])
    page.evaluate(give, ["drop", "a.wav", base64.b64encode(b"RIFF\0\0\0\0WAVEfmt ").decode()])
    attached = page.get_by_role("list", name="Attachments")
    expect(attached.get_by_alt_text("shot.png")).to_have_js_property("naturalWidth", 48)
    expect(attached.locator("audio")).to_be_visible()
    expect(button(page, "Remove notes.html")).to_be_visible()
    review(page, "attaching")
    button(page, "Remove a.wav").click()
    say(page, "look")
    expect(replies(page)).to_contain_text(["You said: look"])
    expect(page.locator(".prompt img")).to_have_js_property("naturalWidth", 48)
    expect(page.locator(".prompt .file")).to_have_text("notes.html")
    button(page, "Edit the message").click()
    page.get_by_label("Edited message").fill("look again")
    button(page, "Send as a branch").click()
    expect(replies(page)).to_contain_text(["You said: look again"])
    sent = server.model.requests[-1].raw
    assert base64.b64encode(png()) in sent
    assert sent.count(b"The file notes.html") == 1


def test_a_tools_image_and_live_output_are_shown(page, server):
    (server.ergo.cwd / "chart.png").write_bytes(png(64))
    waits = "while [ ! -e go ]; do echo early$((1+1)); sleep 0.2; done"
    act(page, call("bash", command=waits), call("read", path="chart.png"))
    expect(page.locator(".output")).to_contain_text("early2")
    (server.ergo.cwd / "go").touch()
    expect(page.get_by_alt_text("Image from read")).to_have_js_property("naturalWidth", 64)
    expect(page.locator(".ending")).to_be_visible()  # so that later tests see only their requests


def test_a_delegates_write_is_approved_seen_in_the_tree_and_undone(page, server):
    file = server.ergo.cwd / "hive.txt"
    write = call("write", path="hive.txt", content="bees\u202e\n")
    act(page, delegate("helper", write, held("Wrote", "child", " it.")), "All done.")
    card = page.get_by_role("article", name="helper wants to run write")
    expect(card).to_contain_text("+beesU+202E")
    button(page, "Agent tree").click()
    tree = page.get_by_role("complementary", name="Agent tree")
    child = tree.locator("li li .branch")
    expect(child.get_by_role("img", name="Waiting")).to_be_visible()
    assert not file.exists()
    card.get_by_role("button", name="Approve").click()
    expect(child.get_by_role("img", name="Running")).to_be_visible()
    server.model.open("child")
    expect(replies(page)).to_have_text(["All done."])
    expect(child).to_contain_text("usage unknown")  # as its first reply had no count
    review(page, "tree")
    child.click()
    transcript = page.get_by_role("region", name="Transcript of helper")
    expect(transcript.locator(".markdown")).to_have_text("Wrote it.")
    expect(transcript.locator(".diff-added")).to_contain_text("bees")
    review(page, "child")
    page.keyboard.press("Escape")
    button(page, "Undo").click()
    expect(page.get_by_role("dialog")).to_contain_text("hive.txt")
    review(page, "undo")
    assert file.exists()
    page.get_by_role("dialog").get_by_role("button", name="Undo").click()
    expect(page.get_by_text(re.compile("Undid the changes to .*hive.txt"))).to_be_visible()
    assert not file.exists()


def test_a_graph_shows_its_nodes_states(browser, server):
    with console(browser, server, "/?graph=article") as page:
        act(page, held("Drafting", "node", " done."))
        states = page.get_by_role("list", name="Nodes of the graph").get_by_role("button")
        for at, name in enumerate(["Running draft", "Not started review", "Not started rescue"]):
            expect(states.nth(at)).to_have_accessible_name(name)
        server.model.open("node")
        for at, name in enumerate(["Done draft", "Done review", "Not run rescue"]):
            expect(states.nth(at)).to_have_accessible_name(name)
        review(page, "graph")
        states.nth(1).click()
        expect(page.get_by_role("complementary")).to_contain_text("You said: Review it.")
        button(page, "Back to the tree").click()
        expect(page.locator("li li .branch").first).to_contain_text("1.2k tokens")


def test_todos_and_commands(page, server):
    box(page).press_sequentially("/gr")
    expect(page.get_by_role("option", name="/greet Say hello")).to_be_visible()
    review(page, "commands")
    box(page).press("Tab")
    box(page).press_sequentially("Ada\n")
    expect(replies(page)).to_have_text(["You said: Hi Ada"])
    expect(button(page, "Send")).to_be_visible()
    todos = [call("todo", action="add", text=text) for text in ("Count", "Feed")]
    act(page, *todos, call("todo", action="toggle", id=1), "Listed.")
    expect(page.locator(".plan")).to_have_text("Plan: 1 of 2 doneFeed")
    expect(replies(page).last).to_have_text("Listed.")
    await_sending(page)
    button(page, "/name").click()
    box(page).press_sequentially("Chores\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("Chores")
    say(page, "/plan tidy up")
    expect(replies(page).last).to_contain_text("You said: tidy up")
    assert b"propose_plan" in server.model.requests[-1].raw


def test_an_external_agent_shows_its_plan_calls_and_commands_and_is_resumed(page, server):
    page.get_by_role("combobox", name="Agent").select_option("external:outsider")
    say(page, "go")
    expect(replies(page)).to_have_text(["The outsider has spoken."])
    expect(page.get_by_text("Grep for bugs")).to_be_visible()
    page.get_by_text("Plan: 1 of 2 done").click()
    step = page.get_by_role("list", name="Plan").get_by_role("listitem").last
    expect(step).to_have_text("Fix the bughigh")
    expect(step.get_by_role("img", name="In progress")).to_be_visible()
    review(page, "external")
    page.get_by_role("link", name="New chat").click()
    expect(button(page, "Sign in to outsider")).to_be_visible()
    page.get_by_role("link", name="Resume last session").click()
    expect(replies(page)).to_have_count(1)
    button(page, "/web").click()
    box(page).press_sequentially("bees\n")
    expect(replies(page)).to_have_count(2)
    assert server.peer.noted("prompts")[-1] == "/web bees"
    assert len(server.peer.heard("session/load")) == 1


def test_a_proposal_is_applied_from_the_chat(browser, tmp_path):
    with (
        staged(tmp_path, "--permission-mode", "propose") as server,
        console(browser, server) as page,
    ):
        outside = server.ergo.cwd.parent / "idea.txt"
        act(page, call("write", path=str(outside), content="idea"), "Proposed.")
        card = page.get_by_role("article", name="lead proposes write")
        expect(card).to_contain_text("+idea")
        assert not outside.exists()
        card.get_by_role("button", name="Apply").click()
        expect(page.locator(".ending")).to_have_count(2)
        expect(card).to_be_hidden()
        assert outside.read_text() == "idea"


def test_the_history_that_an_openai_client_brought_is_shown(page, server):
    said = [("user", "Earlier"), ("assistant", "Indeed"), ("user", "And now")]
    messages = [{"role": role, "content": text} for role, text in said]
    server.api.post("/v1/chat/completions", {"model": "lead", "messages": messages})
    page.goto(f"/c/{server.api.get('/v1/runs')['items'][0]['sessionId']}")
    expect(page.locator(".bubble")).to_have_text(["Earlier", "And now"])
    expect(replies(page)).to_have_text(["Indeed", "You said: And now"])


def test_a_restart_in_mid_stream_loses_and_doubles_nothing(browser, tmp_path):
    with staged(tmp_path) as server, console(browser, server) as page:
        say(page, "first")
        expect(page.locator(".ending")).to_be_visible()
        say(page, script(held("Before, ", "restart", "and after.")))
        expect(replies(page).last).to_have_text("Before,")
        server.stop(signal.SIGKILL)
        expect(page.get_by_text("The connection is lost")).to_be_visible()
        with Server(server.ergo, *server.arguments, port=server.port):
            expect(page.get_by_text("The connection is lost")).to_be_hidden()
            server.model.open("restart")
            expect(replies(page)).to_have_text(
                ["You said: first", "Before, and after."], timeout=90_000
            )
