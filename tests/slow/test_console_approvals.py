import json

import pytest
from playwright.sync_api import expect

from ..conftest import Ergo
from ..service.access_kit import named
from ..service.kit import Puppet, Server, call, delegate, prepare, until
from .browser_kit import console, review

TOOLS = '''
from dataclasses import dataclass
from typing import Literal

from ergo_runtime import ToolContext, tool


@dataclass
class Address:
    town: str
    floor: int | None = None


@dataclass
class Order:
    count: int
    gift: bool
    extras: list[Literal["card", "ribbon", "box"]]
    names: list[str]
    address: Address
    prices: dict[str, float]


@tool(tier="read_only")
async def order(context: ToolContext) -> str:
    """Take an order."""
    return repr(await context.ask("What shall I order?", Order))


TOOLS = [order]
'''


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    ergo = Ergo(tmp_path_factory.mktemp("inbox").resolve())
    (ergo.cwd / "shop.py").write_text(TOOLS)
    (ergo.cwd / "pyproject.toml").write_text('[tool.ergo]\ntools = "shop:TOOLS"\n')
    with Puppet() as model:
        options = *prepare(ergo, model), "--permission-mode", "acceptEdits", "--trust"
        clerk = "---\nname: clerk\ndescription: Sells.\nrole: meta\ntools: order\n---\nSell.\n"
        (ergo.home / "root/agents/clerk.md").write_text(clerk)
        with Server(ergo, *options) as running:
            running.ergo, running.model = ergo, model
            yield running


def told(server):
    """The last result that the model was given."""
    return server.model.requests[-1].body["messages"][-1]["content"]


def answer_of(api, run):
    """A run is still paused for a moment after the click, so waiting for it isn't enough."""
    until(lambda: api.wait(run)["status"] == "completed", lambda: api.wait(run))
    return api.wait(run)["text"]


def test_calls_are_shown_exactly_and_decided(browser, server):
    api, cwd, asking = server.api, server.ergo.cwd, {"permissionMode": "default"}
    (cwd / "notes").mkdir()
    with console(browser, server, "/approvals") as page:
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()
        command = "touch made # <img src=x onerror=alert(1)> \u202edesrever"
        nested = api.run(delegate("helper", call("bash", command=command), "Did."), "Ok.", **asking)
        writes = (call("write", path=f"notes/{n}.md", content=f"# Note\n\n{n}\n") for n in "ab")
        writing = api.run(*writes, "Wrote.", **asking)
        plan = call("propose_plan", plan="Remove **all** of it.", steps=["Look", "Remove"])
        planning = api.run(plan, "Left it.", plan=True)
        expect(page.get_by_role("link", name="Approvals")).to_contain_text("3")
        shell = page.get_by_role("article", name="helper wants to run bash")
        expect(shell).to_contain_text("lead through helper")
        expect(shell.locator("pre")).to_have_text(command.replace("\u202e", "U+202E"))
        write = page.get_by_role("article", name="lead wants to run write")
        expect(write).to_contain_text("+# Note")
        expect(write).to_contain_text("write(notes/**)")
        review(page, "approvals")

        shell.get_by_role("button", name="Approve").dblclick(delay=150)
        assert answer_of(api, nested) == "Ok." and (cwd / "made").exists()
        expect(shell).to_have_count(0)
        assert api.wait(writing)["status"] == "paused"
        write.get_by_role("button", name="Always").click()
        expect(write).to_have_count(0)
        assert answer_of(api, writing) == "Wrote." and (cwd / "notes/b.md").exists()

        expect(page.get_by_role("article")).to_contain_text("Remove **all** of it.")
        page.get_by_role("button", name="Deny…").click()
        page.keyboard.type("Keep it all.")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Nothing waits for you")).to_be_visible()
        assert answer_of(api, planning) == "Left it." and "Keep it all." in told(server)


def test_questions_are_forms_that_keep_their_answers_after_an_error(browser, server):
    api, options = server.api, [{"value": "pg", "label": "PostgreSQL"}, {"value": "sqlite"}]
    questions = [{"id": key, "prompt": f"Which for {key}?", "options": options} for key in "ab"]
    asking = api.run(call("questionnaire", questions=questions), "Thanks.")
    ordering = api.run(call("order"), "Ordered.", agent="clerk")
    with console(browser, server, "/approvals") as page:
        page.get_by_role("group", name="Which for a?").get_by_label("PostgreSQL (pg)").check()
        page.get_by_label("Another answer to: Which for b?").fill("Flat files")
        review(page, "questions")
        page.get_by_role("article", name="lead asks").get_by_role("button", name="Answer").click()
        expect(page.get_by_role("article")).to_have_count(1)
        assert answer_of(api, asking) == "Thanks."
        assert json.loads(told(server)) == {"a": "pg", "b": "Flat files"}

        typed = {"count": "3", "names": "Ann\nBo", "town": "Oslo", "prices": '{"tea": "dear"}'}
        for label, text in typed.items():
            page.get_by_label(label).fill(text)
        for label in ("No", "card", "box"):
            page.get_by_label(label, exact=True).check()
        page.get_by_role("button", name="Answer").click()
        expect(page.get_by_role("alert")).to_contain_text("can't take that")
        review(page, "form")
        page.get_by_label("prices").fill('{"tea": 2.5}')
        page.get_by_role("button", name="Answer").click()
        expect(page.get_by_role("article")).to_have_count(0)
        assert answer_of(api, ordering) == "Ordered."
        assert told(server) == (
            "Order(count=3, gift=False, extras=['box', 'card'], names=['Ann', 'Bo'], "
            "address=Address(town='Oslo', floor=None), prices={'tea': 2.5})"
        )


def test_proposals_are_applied_or_dropped_by_those_who_may(browser, server):
    files = [server.ergo.home / f"{name}.txt" for name in ("wanted", "unwanted", "outdated")]
    calls = [call("write", path=str(file), content="new\n") for file in files]
    server.api.run(calls, "Proposed.", permissionMode="propose")
    files[2].write_text("by hand")
    reader = named(server.api, "run", caller="operator")
    with console(browser, server, "/approvals", token=reader.token) as page:
        expect(page.get_by_text("lacks the scope approve")).to_have_count(3)
        expect(page.get_by_role("button", name="Apply")).to_have_count(0)
    with console(browser, server, "/approvals") as page:
        expect(page.get_by_role("link", name="Approvals")).to_contain_text("3")
        review(page, "proposals")
        for left, verb, note in [
            (2, "Apply", "Applied."),
            (1, "Drop", ""),
            (0, "Apply", "not applied"),
        ]:
            page.get_by_role("button", name=verb).first.click()
            expect(page.get_by_role("article")).to_have_count(left)
            expect(page.get_by_role("main")).to_contain_text(note)
    assert [f.exists() and f.read_text() for f in files] == ["new\n", False, "by hand"]
