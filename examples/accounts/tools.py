"""Each tool's tier decides whether a call runs or becomes a proposal."""

from dataclasses import dataclass, field
from typing import Literal

from ergo_runtime import Preview, ToolContext, tool

Plan = Literal["free", "team", "enterprise"]


@dataclass
class Account:
    plan: Plan
    dollars_a_month: int
    credit: int = 0
    notes: list[str] = field(default_factory=list)
    emails: list[str] = field(default_factory=list)


@tool(tier="read_only")
def get_account(context: ToolContext[Account]) -> Account:
    """The customer's plan, credit and history."""
    return context.deps


@tool(tier="reversible")
def add_note(context: ToolContext[Account], text: str) -> None:
    """Keep a note on the account, which only staff see."""
    context.deps.notes.append(text)


@tool(tier="irreversible")
def give_credit(context: ToolContext[Account], dollars: int) -> None:
    """Take an amount off the next invoice."""
    context.deps.credit += dollars


@tool(tier="external")
def send_email(context: ToolContext[Account], text: str) -> None:
    """Write to the customer."""
    context.deps.emails.append(text)


def plan_change(context: ToolContext[Account], plan: Plan) -> Preview:
    return Preview(f"{context.deps.plan} -> {plan}", changes_nothing=plan == context.deps.plan)


@tool(tier="external", preview=plan_change)
def set_plan(context: ToolContext[Account], plan: Plan) -> None:
    """Move the customer to a plan."""
    context.deps.plan = plan


TOOLS = (get_account, add_note, give_credit, send_email, set_plan)
