import re
from itertools import repeat

from ergo_runtime import Request
from ergo_runtime.testing import ScriptedModel, Turn, call

from ..bots import player

CLUES = {
    "coffee": ["It starts my morning.", "It is bitter.", "It comes from beans."],
    "cocoa": ["It ends my evening.", "Children like it.", "It comes from beans."],
    "violin": ["It has strings.", "It sits in an orchestra.", "It is held high."],
    "guitar": ["It has strings.", "It goes to a campfire.", "It is held low."],
    "glacier": ["It is cold.", "It moves slowly.", "It carves valleys."],
    "iceberg": ["It is cold.", "Most of it is hidden.", "Ships avoid it."],
}


def clues(task: str) -> list[str]:
    return CLUES[task.split("'")[1]]


def host(request: Request) -> Turn:
    status = request.messages[-1].text.splitlines()[-1]
    if waiting := re.search(r"(?:players are|Still to speak:) (.*)\.", status):
        return call("hear", player=waiting[1].split(", ")[-1])
    return call("hold_vote") if status == "Time to vote." else "Thank you all for playing."


def script() -> ScriptedModel:
    return ScriptedModel({"player": player(clues), "host": repeat(host)})
