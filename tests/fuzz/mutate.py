"""Changes to bytes seldom leave JSON valid, so half of the changes are to one of its values."""

import json

_VALUES = [None, True, 0, -1, 1.5, 2**64, "", "a\nb", "\x1b", "é", "1e3", [], [None], [""], {}, {"": {}}]


def with_one_change(data, random):
    """None for data that is not a JSON mapping or list with something in it."""
    try:
        document = json.loads(data)
        places = list(_places(document))
    except (ValueError, RecursionError):
        return None
    if not places:
        return None
    (parent, key), (other, its_key) = random.choices(places, k=2)
    if random.random() < 0.2:
        del parent[key]
    else:
        parent[key] = random.choice([*_VALUES, [parent[key]] * 2, json.loads(json.dumps(other[its_key]))])
    return json.dumps(document).encode()


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
