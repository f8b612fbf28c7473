"""Writes YAML that kubectl and PyYAML read alike. `yaml.dump` leaves `1e3` and `y` unquoted."""

from collections.abc import Container, Iterator
from functools import lru_cache
from itertools import chain

import yaml

from webhook.cluster.files.yaml_to_json import resolved

_RESOLVER = yaml.resolver.Resolver()
_REPRESENTER = yaml.representer.SafeRepresenter()


def to_yaml(value: object, in_brackets: Container[str] = ()) -> str:
    """The lists under the keys `in_brackets` take few lines: `[a, b]`."""
    start = yaml.StreamStartEvent(), yaml.DocumentStartEvent()
    end = yaml.DocumentEndEvent(), yaml.StreamEndEvent()
    text: str = yaml.emit(chain(start, _events(value, in_brackets), end), Dumper=yaml.CSafeDumper)
    return text


def _events(value: object, in_brackets: Container[str], flow: bool = False) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key, each in value.items():
            yield _scalar(key)
            yield from _events(each, in_brackets, key in in_brackets)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list | tuple):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=flow)
        for each in value:
            yield from _events(each, in_brackets)
        yield yaml.SequenceEndEvent()
    else:
        yield _scalar(value)


@lru_cache(maxsize=4096, typed=True)
def _scalar(value: str | float | None) -> yaml.ScalarEvent:
    if not isinstance(value, str):
        return yaml.ScalarEvent(None, None, (True, False), _REPRESENTER.represent_data(value).value)
    tag = _RESOLVER.resolve(yaml.ScalarNode, value, (True, False))
    unquoted = tag == _RESOLVER.DEFAULT_SCALAR_TAG and resolved(value) == value
    return yaml.ScalarEvent(None, None, (unquoted, True), value)
