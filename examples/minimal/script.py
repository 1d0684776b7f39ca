from ergo_runtime.testing import ScriptedModel, call


def script() -> ScriptedModel:
    return ScriptedModel(
        [call("find_order", order_id=7), lambda request: f"Order 7: {request.messages[-1].text}."]
    )
