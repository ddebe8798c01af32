"""Changing bytes seldom leaves JSON valid. This changes one value, so that readers are reached."""

import json

ODD_VALUES = [
    *(None, True, 0, -1, 0.5, 10**400, float("inf"), float("nan")),
    *("", "\ud800", "\0", "{}", "[]", "0001-01-01", [], [None], [[]], [{}], {}, {"": None}),
]


def with_another_json_value(data, words, chance):
    """None if the chosen line holds no JSON object."""
    lines = data.split(b"\n")
    at = chance.randrange(len(lines))
    prefix, brace, rest = lines[at].partition(b"{")
    try:
        document = json.loads(brace + rest)
        places = list(_places(document))
    except (RecursionError, ValueError):
        return None
    if not places:
        return None
    (parent, key), (other_parent, other_key) = chance.choices(places, k=2)
    borrowed = json.loads(json.dumps(other_parent[other_key]))
    value = chance.choice([chance.choice(ODD_VALUES), chance.choice(words), borrowed])
    change = chance.choice(["replace", "replace", "remove", "add"])
    if change == "replace":
        parent[key] = value
    elif change == "remove":
        del parent[key]
    elif isinstance(parent, dict):
        parent[chance.choice(words)] = value
    else:
        parent.insert(key, value)
    lines[at] = prefix + json.dumps(document).encode()
    return b"\n".join(lines)


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
