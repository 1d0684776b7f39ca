from pathlib import Path

from ergo_runtime import ToolContext, tool


@tool(tier="external")
def refund(context: ToolContext, order_id: int) -> str:
    """Pay an order back."""
    with Path(context.workspace.root, "refunds.txt").open("a") as ledger:
        print(order_id, file=ledger)
    return f"Order {order_id} is refunded."


TOOLS = [refund]
