"""YAML as people type it."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

_EXPONENTIAL = re.compile(r"(?!\w{6})[-+]?\d+\.?\d*[eE][-+]?\d+$")  # but no colour or hash, such as 00e000


class _Loader(yaml.SafeLoader):
    """PyYAML reads 1e-3 as text, and silently keeps the last of two equal keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENTIAL, "-+0123456789")


def load_yaml(content: str | bytes) -> Any:
    return yaml.load(content, _Loader)


def dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= dotted(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def is_within(key: str, *groups: str) -> bool:
    """Whether a dotted name is one of `groups`, or a setting inside one."""
    return any(key == group or key.startswith(f"{group}.") for group in groups)
