import pytest
from playwright.sync_api import expect

from ..conftest import Ergo
from ..service.kit import Puppet
from ..service.roster_kit import varied_server
from .browser_kit import console, review
from .console_kit import say


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    ergo = Ergo(tmp_path_factory.mktemp("agents").resolve())
    with Puppet() as model, varied_server(ergo, model, "--deny", "grep") as running:
        yield running


def test_agents_are_browsed_with_whom_they_reach_and_what_they_can_do(browser, server):
    with console(browser, server, "/agents") as page:
        package = page.get_by_role("region", name="Package kitchen")
        expect(package).to_contain_text("1.2.0 · 1 agent · 1 skill")
        expect(package.get_by_role("link")).to_contain_text("The cook.")
        review(page, "agents")
        page.get_by_label("Find an agent").fill("the BOSS")
        expect(package).to_have_count(0)
        page.get_by_role("main").get_by_role("link").click()

        drawing = page.get_by_role("figure", name="Delegation graph")
        expect(drawing.locator(".box")).to_have_count(5)
        expect(drawing.locator(".arrow")).to_have_count(5)
        expect(page.get_by_text("peer is another program")).to_be_visible()
        powers = page.get_by_role("main").get_by_role("listitem")
        expect(powers.first).to_contain_text("bash through middle through helper")
        expect(powers.first).to_contain_text("Asks first")
        expect(powers.filter(has_text="grep")).to_contain_text("Is denied")
        review(page, "agent")
        drawing.get_by_role("link", name="middle").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("middle")
        expect(page.get_by_role("main")).to_be_focused()

        page.goto("/agents/graphs/revise")
        expect(page.get_by_text("review → end: if approved = true")).to_be_visible()
        expect(page.locator(".arrow")).to_have_count(4)
        review(page, "agent-graph")
        page.goto("/agents/chief-agent")
        expect(drawing).to_be_visible()
        review(page, "agent-chief")
        page.goto("/agents/lacking")
        expect(page.get_by_role("alert")).to_contain_text("There is no agent 'lacking'")


@pytest.mark.parametrize("path, agent", [("cook", "cook"), ("graphs/reader", "reader")])
def test_the_button_opens_a_chat_with_it(browser, server, path, agent):
    with console(browser, server, f"/agents/{path}") as page:
        page.get_by_role("link", name="Chat with it").click()
        say(page, "Hello")
        expect(page.get_by_text("You said: Hello").last).to_be_visible()
    assert server.api.get("/v1/runs")["items"][0]["agent"] == agent
