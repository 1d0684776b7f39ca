from itertools import repeat

from ergo_runtime import Request, UserMessage
from ergo_runtime.testing import ScriptedModel, Turn, call


def script() -> ScriptedModel:
    """Goes by the conversation and not by a count, which a restart would lose."""

    def reply(request: Request) -> Turn:
        last = request.messages[-1]
        return call("refund", order_id=7) if isinstance(last, UserMessage) else last.text

    return ScriptedModel(repeat(reply))
