"""Reads YAML settings, and converts between nested settings and dotted names. None of this needs torch.

OmegaConf could do the reading and merging, but it takes the colour `00e000` for a number, `${` in a path for an
interpolation, and refuses to replace a group of settings by a list.
"""

import re
from collections.abc import Mapping
from typing import Any

import yaml

_EXPONENTIAL = re.compile(r"(?!\w{6})[-+]?\d+\.?\d*[eE][-+]?\d+$")  # but no colour or hash, such as 00e000


class _Loader(yaml.SafeLoader):
    """A YAML loader that reads 1e-3 as a number and refuses a repeated key, neither of which PyYAML's own does."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENTIAL, "-+0123456789")


def load_yaml(content: str | bytes) -> Any:
    """Parse YAML safely. Unlike PyYAML's own loader, this reads 1e-3 as a number and refuses a repeated key."""
    return yaml.load(content, _Loader)


def dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested settings: {"a": {"b": 1}} becomes {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def is_within(key: str, *groups: str) -> bool:
    """Return whether a dotted name such as `split.seed` equals one of `groups`, or lies inside one such as `split`."""
    return any(key == group or key.startswith(f"{group}.") for group in groups)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` overridden by `changes`. Nested dicts are merged key by key, and other values are replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if both_groups else value
    return merged
