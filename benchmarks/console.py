"""The console in Chromium: its first load, opening a long conversation, and streaming into it.

Usage: python -m benchmarks.console [MESSAGES]    By default 2,000. Needs chromium on PATH.

Each prompt brings five tool calls and an answer in Markdown. The streamed answer comes eight
characters at a time, about 500 times a second, while a key is pressed every 50 ms.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import expect

from tests.core.model_server import CHAT, END, HEAD, chunk
from tests.service.kit import call
from tests.slow.browser_kit import chromium, console
from tests.slow.console_kit import Stage, box, say, staged

MESSAGES_PER_RUN, OPENINGS = 8, 5
FUNCTION = (
    'def weigh(hive: Hive) -> float:\n    """In kg."""\n    return sum(hive.frames) * 2.5\n\n'
)
PROSE = "The **colony** keeps `weight` in [its log](https://example.com), frame by frame. " * 4
SECTION = f"""## A heading

{PROSE}

- One point, with *stress*
- Another, with `code`

| Hive | Weight |
| --- | --: |
| North | 41.5 |

```python
{FUNCTION * 3}```

"""
LONG_ANSWER = f"{SECTION * 25}```python\n{FUNCTION * 125}```\n\nThat is all."
TYPED = "and then weigh the rest "
SCRIPTS = """performance.getEntriesByType("resource").filter(({name}) => name.endsWith(".js"))
    .reduce((total, {encodedBodySize}) => total + encodedBodySize, 0)"""
# From the start of the navigation until the frame with the last answer has been drawn.
NOTE_OPENING = """window.opened = new Promise((done) => new MutationObserver((_, observer) => {
    if (!document.querySelector(".reply")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done(performance.now())));
}).observe(document, {childList: true, subtree: true}))"""


class Talker(Stage):
    def answer(self, seen):
        self.requests.clear()
        last = seen.body["messages"][-1]
        if last["role"] == "tool":
            return CHAT.says(SECTION)
        if last["content"] == "At length.":
            return self.at_length()
        return self.play([call("read", path=f"{n}.txt") for n in range(5)], ("", time.time_ns()))

    def at_length(self):
        yield HEAD + chunk(*CHAT.start())
        for at in range(0, len(LONG_ANSWER), 8):
            yield from (chunk(*CHAT.text(LONG_ANSWER[at : at + 8])), 0.002)
        yield chunk(*CHAT.end()) + END


def long_conversation(server, messages: int) -> str:
    for number in range(5):
        (server.ergo.cwd / f"{number}.txt").write_text(PROSE)
    session = server.api.post("/v1/sessions")["id"]
    for number in range(messages // MESSAGES_PER_RUN):
        asked = {"prompt": f"Weigh hive {number}.", "sessionId": session}
        run = server.api.post("/v1/runs?wait=50", asked)
        assert run["text"].strip() == SECTION.strip(), run
    return session


def main_thread_tasks(trace: bytes) -> list[dict]:
    events = json.loads(trace)["traceEvents"]
    named = (one for one in events if one["name"] == "thread_name")
    main = {(one["pid"], one["tid"]) for one in named if one["args"]["name"] == "CrRendererMain"}
    tasks = (one for one in events if one["name"] == "RunTask" and "dur" in one)
    return [one for one in tasks if (one["pid"], one["tid"]) in main]


def stream_while_typing(browser, page, server, session: str) -> list[dict]:
    say(page, "At length.")
    expect(box(page)).to_have_value("")
    browser.start_tracing(page=page, categories=["disabled-by-default-devtools.timeline"])
    typed = ""
    while server.api.get(f"/v1/sessions/{session}")["status"] != "completed":
        page.keyboard.type(TYPED, delay=50)
        typed += TYPED
    page.wait_for_timeout(1000)
    tasks = main_thread_tasks(browser.stop_tracing())
    assert typed and box(page).input_value() == typed
    expect(page.locator(".reply").last.locator("pre")).to_have_count(26)
    expect(page.locator(".reply").last).to_contain_text("That is all.")
    return tasks


def main(messages: int = 2000) -> None:
    with tempfile.TemporaryDirectory() as folder, staged(Path(folder), model=Talker()) as server:
        session = long_conversation(server, messages)
        with chromium() as browser, console(browser, server) as page:
            expect(box(page)).to_be_visible()
            script = page.evaluate(SCRIPTS)
            page.add_init_script(NOTE_OPENING)
            openings = []
            for _ in range(OPENINGS):
                page.goto(f"/c/{session}")
                openings.append(page.evaluate("window.opened"))
            tasks = stream_while_typing(browser, page, server, session)
    wall, cpu = (max(task.get(key, 0) for task in tasks) / 1000 for key in ("dur", "tdur"))
    print("| Measure | Result | Target |\n| --- | --- | --- |")
    print(f"| Compressed script at first load | {script / 1000:.0f} KB | 200 KB |")
    print(f"| Opening {messages:,} messages | {statistics.median(openings):.0f} ms | 1,000 ms |")
    streamed = f"Longest main-thread task while {len(LONG_ANSWER):,} characters stream"
    print(f"| {streamed} | {wall:.0f} ms ({cpu:.0f} ms of CPU) | 50 ms |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
