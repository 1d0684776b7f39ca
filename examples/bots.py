"""Scripted players. Like real ones, they know only what their request holds."""

import json
import random
from collections.abc import Callable, Iterator
from itertools import repeat

from ergo_runtime import Request


def player(lines: Callable[[str], list[str]]) -> Iterator[Callable[[Request], str]]:
    """It fills in a ballot at random, and otherwise says one of the lines for its task."""

    def reply(request: Request) -> str:
        task = request.messages[0].text
        chance = random.Random(task)
        if request.output_schema:
            names = request.output_schema["properties"]["name"]["enum"]
            return json.dumps({"name": chance.choice(names)})
        return chance.choice(lines(task))

    return repeat(reply)
