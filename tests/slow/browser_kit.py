"""Chromium on a real `ergo serve`. A page error, a breach of the policy or a request to another
origin fails the test. Set ERGO_SCREENSHOTS to a folder to keep what `review` sees."""

import fcntl
import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from ..service.kit import TOKEN

SOURCES = Path(__file__).parents[2] / "console"
AXE = SOURCES / "node_modules/axe-core/axe.min.js"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 780}
# Chromium's own look-ups go nowhere.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
WATCH_POLICY = """addEventListener("securitypolicyviolation", (event) =>
    reportError(new Error(`${event.violatedDirective} refused ${event.blockedURI}`)))"""

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[OFFLINE])
        yield browser
        browser.close()


@contextmanager
def console(browser, server, path="/", token=TOKEN, **options):
    """A page in a browser profile of its own, signed in unless `token` is None."""
    stored = [{"name": "ergo.token", "value": token}] if token else []
    context = browser.new_context(
        base_url=server.url,
        storage_state={"origins": [{"origin": server.url, "localStorage": stored}]},
        permissions=["clipboard-read", "clipboard-write"],
        **{"viewport": DESKTOP, "reduced_motion": "reduce"} | options,
    )
    faults = []

    def check_origin(request):
        if not request.url.removeprefix("blob:").startswith(f"{server.url}/"):
            faults.append(f"A request to {request.url}")

    context.on("request", check_origin)
    context.on("weberror", lambda failure: faults.append(failure.error.stack or failure.error))
    context.add_init_script(WATCH_POLICY)
    page = context.new_page()
    try:
        page.goto(path)
        yield page
    except Exception as failure:
        failure.add_note(f"Faults of the page: {faults}")
        screenshot(page, "failure")
        raise
    finally:
        context.close()
    assert not faults


@cache
def need_packages():
    with (SOURCES / "package.json").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another test process may be installing them
        subprocess.run(
            ["make", "-s", "console/node_modules/.ready"], cwd=SOURCES.parent, check=True
        )


def assert_accessible(page):
    """axe-core finds nothing serious or critical."""
    if not page.evaluate("'axe' in window"):
        need_packages()
        page.evaluate(AXE.read_text() + ";0")
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    serious = [
        (rule["id"], node["html"][:200], node["failureSummary"])
        for rule in found
        for node in rule["nodes"]
        if rule["impact"] in ("serious", "critical")
    ]
    assert not serious, serious


def screenshot(page, name):
    if folder := os.environ.get("ERGO_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def review(page, name):
    """The page fits and is accessible, at both widths and in both themes."""
    for width, size in (("phone", PHONE), ("desktop", DESKTOP)):
        page.set_viewport_size(size)
        for theme in ("dark", "light"):
            page.emulate_media(color_scheme=theme)
            screenshot(page, f"{name}-{width}-{theme}")
            if (width, theme) in (("phone", "dark"), ("desktop", "light")):
                assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
