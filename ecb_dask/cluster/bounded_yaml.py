"""YAML files of settings, read in bounded time and memory."""

from typing import Any

import yaml

from ecb_dask.errors import InputError

MOST_CHARACTERS = 10**6  # with every alias written out
MOST_LEVELS = 20


def load_yaml(content: bytes, path: object, loader: Any = yaml.SafeLoader) -> Any:
    """Parse YAML, or refuse it if it is malformed, too deep or too large. `path` is for messages."""
    try:
        if not _is_within_limits(yaml.compose(content, yaml.BaseLoader)):
            raise RecursionError
        return yaml.load(content, loader)
    except RecursionError:
        raise InputError(
            f"{path} is nested too deeply, or its aliases make it too large; write its values out plainly."
        ) from None
    except (yaml.YAMLError, ValueError) as error:  # a date with a 13th month is a ValueError
        raise InputError(f"{path} is not YAML: {' '.join(str(error).split())}") from error


def _is_within_limits(root: yaml.Node | None) -> bool:
    """Measure a document with its aliases written out. A few lines of them can stand for gigabytes."""
    size, waiting = 0, [(root, 0)] if root else []
    while waiting:
        node, level = waiting.pop()
        size += 1 + len(node.value)
        if size > MOST_CHARACTERS or level > MOST_LEVELS:
            return False
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, level + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            waiting += [(item, level + 1) for pair in node.value for item in pair]
    return True
