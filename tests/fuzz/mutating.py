"""Changes to an input that libFuzzer would not find."""

import json
from contextlib import suppress

ODD_VALUES = (
    *(None, True, False, 0, 1, 2, -1, 1.5, 1e308, 2**63, 10**400, -(10**30)),
    *("", " ", "\0", "\ud83d", "\ude00", "é\u2028", "../x", "{", "9" * 5000),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "2026-01-01T00:00:00"),
    *([], {}, [None], [[]], [{}], {"": {}}),
)


def stretched(data, chance):
    """With a few of its bytes repeated, to 50 KB."""
    at = chance.randrange(len(data) or 1)
    part = data[at : at + chance.choice((1, 1, 2, 3, 8))] or b" "
    return data[:at] + part * (50_000 // len(part)) + data[at:]


def with_a_value_changed(data, chance):
    """In JSON, or one of its lines. Changed bytes seldom get past a decoder written in C."""
    documents = []
    for lines in ([data], data.split(b"\n")):
        for at, line in enumerate(lines):
            with suppress(ValueError, RecursionError):
                documents.append((at, [json.loads(line)]))
        if documents:
            break
    else:
        return data
    at, document = chance.choice(documents)
    holder, key = chance.choice(_places(document))
    donor, name = chance.choice(_places(chance.choice(documents)[1]))
    try:
        borrowed = json.loads(json.dumps(donor[name]))
        match chance.randrange(6):
            case 0 if holder is not document:
                del holder[key]
            case 1 if isinstance(holder, dict):
                holder[str(name)] = borrowed
            case 2:
                alike = [h[k] for _, d in documents for h, k in _places(d) if k == key]
                holder[key] = json.loads(json.dumps(chance.choice(alike)))
            case 3:
                holder[key] = borrowed
            case _:
                holder[key] = chance.choice(ODD_VALUES)
        lines[at] = json.dumps(document[0]).encode()
    except RecursionError:
        return data
    return b"\n".join(lines)


def _places(document):
    places, holders = [], [document]
    for holder in holders:
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                holders.append(holder[key])
    return places
