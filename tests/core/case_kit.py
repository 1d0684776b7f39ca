"""A small team, and cases for it."""

import asyncio
from textwrap import dedent

from ergo_runtime import tool
from ergo_runtime.testing import Bench, load_cases

from .kit import write_agent


@tool(tier="external")
def refund(order: int) -> str:
    """Refund an order."""
    return f"Refunded {order}."


class Shop:
    def __init__(self, folder):
        self.folder, self.tools = folder, [refund]
        self.file = folder / "tests" / "a.ergo.yaml"
        self.file.parent.mkdir(parents=True)
        self.lead()
        write_agent(folder, "helper", role="meta", tools="read")

    def lead(self, body="Lead.", tools="read, write, bash, refund, questionnaire", **keys):
        keys = {"role": "sub", "delegates": "helper", **keys}
        write_agent(self.folder, "lead", body, tools=f"{tools}, subagent", **keys)

    def bench(self):
        return Bench(self.folder, agent="lead", tools=self.tools, project=self.folder)

    def case(self, text=None):
        if text is not None:
            self.file.write_text(dedent(text).lstrip("\n"))
        return load_cases(self.file)[0]

    def run(self, text=None, live=None, record=False):
        case, bench = self.case(text), self.bench()
        bench.validate(case, live)
        return asyncio.run(bench.run(case, live, record=record))

    def passes(self, text=None, **how):
        verdict = self.run(text, **how)
        assert verdict.passed, str(verdict)
        return verdict.result

    def fails(self, text=None, **how):
        verdict = self.run(text, **how)
        assert not verdict.passed
        return str(verdict)
