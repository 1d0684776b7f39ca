"""Durations as people write them."""

import re

UNITS = {"h": 3600, "m": 60, "s": 1}


def seconds(text: str) -> int:
    total = 0
    for count, unit in re.findall(r"(\d+)([hms])", text):
        total = int(count) * UNITS[unit]
    return total
