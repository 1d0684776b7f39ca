import filecmp
import gzip
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from ergo_service.api.console import BUILD

from ..service.kit import TOKEN, Client, call, script, until
from .browser_kit import PHONE, SOURCES, console, need_packages, review
from .console_kit import act, box, button, replies, say, staged

HOSTILE = """<script>window.ran = 1</script>

<img src=x onerror="window.ran = 1"> <style>body { display: none }</style>
<form action="/v1/runs"><input autofocus onfocus="window.ran = 1"></form>

![leak](http://127.0.0.1:9/pixel.png?secret) ![own](/assets/icon.svg)
[a](javascript:window.ran=1) [b](JaVaScRiPt&#58;window.ran=1) [c](data:text/html,x) [d](/settings)
[e](//127.0.0.1:9/) [fine](https://example.com/ "x\\" onmouseover=\\"window.ran=1")

```"><img/src=x>
rm\u200b -rf \u202egnp.sh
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


def test_the_committed_build_is_what_the_sources_give(tmp_path):
    need_packages()
    subprocess.run(["npm", "run", "--silent", "lint"], cwd=SOURCES, check=True)
    subprocess.run(["node", "build.js", tmp_path], cwd=SOURCES, check=True)
    names = {*os.listdir(tmp_path), *os.listdir(BUILD)}
    _, changed, missing = filecmp.cmpfiles(tmp_path, BUILD, names, shallow=False)
    assert not changed + missing, "Run `make console`."


def test_the_page_needs_no_token_and_is_compressed_and_revalidated(server):
    anyone = Client(server.port, token=None)
    reply = anyone.request("GET", "/c/0123456789abcdef", headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(reply.raw) == (BUILD / "index.html").read_bytes()
    assert "script-src 'self';" in reply.headers["Content-Security-Policy"]
    again = anyone.request("GET", "/", headers={"If-None-Match": reply.headers["ETag"]})
    assert again.status == 304
    for name in ("none.js", "..%2Fconfig.py"):
        assert anyone.request("GET", f"/assets/{name}").status in (401, 404)


def test_a_link_signs_in_once_and_a_token_can_be_pasted(browser, server):
    link = re.search(r"/#sign-in=\S+", server.ergo("tokens", "link").stdout)[0]
    with console(browser, server, link, token=None) as page:
        expect(box(page)).to_be_visible()
        assert page.url == f"{server.url}/"
        box(page).fill("private")
        button(page, "Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        assert page.evaluate("localStorage.length") == 0
    with console(browser, server, link, token=None) as page:
        expect(page.get_by_role("alert")).to_be_visible()
        review(page, "sign-in")
        page.get_by_label("Token").fill("wrong")
        with page.expect_response("**/v1/me") as answer:
            button(page, "Sign in").click()
        cause = answer.value.json()["error"]["message"].replace("`", "")
        expect(page.get_by_role("alert")).to_have_text(cause)
        page.get_by_label("Token").fill(TOKEN)
        button(page, "Sign in").click()
        expect(box(page)).to_be_visible()


def test_hostile_markdown_stays_text(page):
    act(page, HOSTILE)
    reply = replies(page)
    expect(reply).to_contain_text("<script>window.ran = 1</script>")
    expect(reply.locator("pre")).to_have_text("rmU+200B -rf U+202Egnp.sh")
    expect(reply.locator("img, script, style, form, input, [onmouseover]")).to_have_count(0)
    links = reply.locator("a").evaluate_all("all => all.map((a) => [a.href, a.target, a.rel])")
    assert links == [
        [address, "_blank", "noopener noreferrer"]
        for address in ("http://127.0.0.1:9/pixel.png?secret", "https://example.com/")
    ]
    expect(reply.locator("a").first).to_have_text("leak (not loaded: open it at 127.0.0.1:9)")
    assert page.evaluate("window.ran") is None
    expect(button(page, "Send")).to_be_visible()
    act(page, ">" * 20_000 + " deep")
    expect(reply.last).to_contain_text("deep")


def test_an_edit_branches_and_both_branches_stay(page):
    for count, text in enumerate(("root", "left"), 1):
        say(page, text)
        expect(page.locator(".ending")).to_have_count(count)
    button(page, "Edit the message").last.click()
    page.get_by_label("Edited message").fill("right")
    review(page, "editing")
    page.get_by_label("Edited message").press("Enter")
    expect(replies(page)).to_have_text(["You said: root", "You said: right"])
    expect(page.get_by_text("2 / 2")).to_be_visible()
    button(page, "Previous branch").click()
    expect(replies(page)).to_have_text(["You said: root", "You said: left"])
    say(page, "on")
    expect(replies(page)).to_have_text(["You said: root", "You said: left", "You said: on"])
    page.reload()
    button(page, "Next branch").click()
    expect(replies(page)).to_have_text(["You said: root", "You said: right"])


def test_conversations_are_found_renamed_exported_and_deleted(page, server):
    run = server.api.post("/v1/runs?wait=50", {"prompt": "Tell me of wombats"})
    server.api.post("/v1/runs?wait=50", {"prompt": "Tell me of newts"})
    page.get_by_label("Search conversations").fill("wombat")
    found = page.locator(".conversations").get_by_role("link")
    expect(found).to_have_text(["Tell me of wombats"])
    found.click()
    expect(page).to_have_url(f"/c/{run['sessionId']}")

    def choose(name):
        button(page, "Conversation menu").click()
        button(page, name).click()
        return page.get_by_role("dialog")

    choose("Rename").get_by_label("Name").fill("<b>Marsupials</b>")
    page.keyboard.press("Enter")
    expect(found).to_have_text(["<b>Marsupials</b>"])
    with page.expect_download() as saved:
        choose("Export").get_by_role("button", name="Download").click()
    assert "You said: Tell me of wombats" in saved.value.path().read_text()
    choose("Delete").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Nothing matches.")).to_be_visible()
    page.goto(f"/c/{run['sessionId']}")
    expect(page.get_by_text("This conversation can't be opened")).to_be_visible()


def test_earlier_messages_come_as_the_reader_scrolls_up(browser, server):
    session = server.api.post("/v1/sessions")["id"]
    for number in range(30):
        server.api.post("/v1/runs?wait=50", {"prompt": f"n{number}", "sessionId": session})
    with console(browser, server, f"/c/{session}") as page:
        expect(replies(page).last).to_be_in_viewport()
        shown = replies(page).count()
        assert shown < 30
        while shown < 30:
            top = replies(page).first.text_content()
            page.get_by_role("region", name="Conversation").evaluate("list => list.scrollTo(0, 0)")
            expect(replies(page)).not_to_have_count(shown)
            expect(page.get_by_text(top, exact=True)).to_be_in_viewport()
            shown = replies(page).count()
        button(page, "Go to the end").click()
        expect(replies(page).last).to_be_in_viewport()


def test_a_long_answer_and_a_long_diff_are_drawn_whole(page, server):
    code = "\n".join(f"weigh({number}, 'kg')" for number in range(1500))
    lines = "".join(f"line {number}\n" for number in range(1000))
    answer = f"[Begin][note]\n\n```python\n{code}\n```\n\n```\n{code}\n```\n\n[note]: https://example.com"
    act(page, call("write", path="long.txt", content=lines), answer)
    button(page, "Show the other 603 lines").click()
    expect(page.locator(".diff-added")).to_have_count(1000)
    button(page, "Approve").click()
    expect(page.locator(".ending")).to_be_visible()
    page.reload()
    expect(replies(page).get_by_role("link", name="Begin")).to_be_visible()
    expect(page.locator(".hljs-string")).to_have_count(1500)
    assert replies(page).locator("pre").all_text_contents() == [code, code]


def test_a_long_list_and_a_long_table_go_on_where_they_are_cut(page):
    names = [f"Hive {number} stands by the far hedge" for number in range(1100)]
    items, rows = ("".join(map(line.format, names)) for line in ("7. {}\n", "| {} |\n"))
    act(page, f"{items}\n| Name |\n| --- |\n{rows}\n1. Last")
    reply = replies(page)
    expect(reply.locator("li").last).to_have_text("Last")
    assert reply.locator("li").all_text_contents() == [*names, "Last"]
    assert reply.locator("td").all_text_contents() == names
    assert reply.locator("th").all_text_contents() == ["Name"] * 3
    numbers = "all => all.flatMap((list) => [...list.children].map((_, at) => list.start + at))"
    assert reply.locator("ol").evaluate_all(numbers) == [*range(7, 1107), 1]


def test_the_keyboard_is_enough_and_the_focus_is_never_lost(browser, server):
    def use(target, key="Tab"):
        expect(target).to_be_enabled()
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press(key)
        pytest.fail(f"No key reaches {target}.")

    def enter(field, text):
        expect(field).to_be_focused()
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(text)
        page.keyboard.press("Enter")

    with console(browser, server, token=None) as page:
        enter(page.get_by_label("Token"), TOKEN)
        enter(box(page), "left")
        use(button(page, "Edit the message"), "Shift+Tab")
        enter(
            page.get_by_label("Edited message"), script(call("write", path="k", content=""), "No.")
        )
        use(button(page, "Deny…"), "Shift+Tab")
        enter(page.get_by_label("Reason"), "Not there.")
        expect(replies(page)).to_have_text(["No."])
        expect(box(page)).to_be_focused()

        use(button(page, "Previous branch"), "Shift+Tab")
        expect(replies(page)).to_have_text(["You said: left"])
        expect(button(page, "Previous branch")).to_be_focused()
        use(button(page, "Agent tree"), "Shift+Tab")
        expect(page.get_by_role("heading", name="Agent tree")).to_be_focused()
        page.keyboard.press("Escape")
        expect(button(page, "Agent tree")).to_be_focused()
        use(button(page, "Conversation menu"))
        use(button(page, "Rename"))
        enter(page.get_by_role("dialog").get_by_label("Name"), "Keys")
        expect(button(page, "Conversation menu")).to_be_focused()

        run = server.api.run(call("write", path="keys.txt", content="k"), "Typed.")
        page.keyboard.press("Control+k")
        expect(page.get_by_label("Search conversations")).to_be_focused()
        use(page.get_by_role("link", name="Approvals"), "Shift+Tab")
        expect(page.get_by_role("main")).to_be_focused()
        use(button(page, "Approve"))
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()
        expect(page.locator("main :focus-visible")).to_be_visible()
        page.keyboard.press("Control+Shift+o")
        expect(box(page)).to_be_focused()
    until(lambda: server.api.wait(run)["status"] == "completed")
    assert (server.ergo.cwd / "keys.txt").read_text() == "k"


def test_a_phone_has_a_drawer_and_the_theme_is_kept(browser, server):
    with console(browser, server, viewport=PHONE) as page:
        expect(page.get_by_role("navigation")).to_be_hidden()
        button(page, "Menu").click()
        for _ in range(2):
            page.get_by_role("button", name=re.compile("Theme")).click()
        page.get_by_role("link", name="Agents", exact=True).click()
        expect(page.get_by_role("navigation")).to_be_hidden()
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("Agents")
        expect(page.locator("html")).to_have_css("color-scheme", "dark")
