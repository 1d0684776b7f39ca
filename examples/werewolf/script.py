from ergo_runtime.testing import ScriptedModel

from ..bots import player

LINES = [
    "I slept all night, and heard nothing.",
    "Whoever accuses first has something to hide.",
    "Watch the quiet ones.",
    "I will judge by the votes, and not by the speeches.",
]


def script() -> ScriptedModel:
    return ScriptedModel({"player": player(lambda task: LINES)})
