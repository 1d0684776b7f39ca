from ergo_runtime import ToolError, tool

ORDERS = {7: "shipped on Monday, due on Thursday", 8: "being packed"}


@tool(tier="read_only")
def find_order(order_id: int) -> str:
    """Look up where an order is."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


TOOLS = (find_order,)
