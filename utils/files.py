"""Atomic writes and YAML files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from ..errors import ConfigError


def write_atomic(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Write `content` so that, after a crash or a full disk, `path` is either unchanged or complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.new")
    with temporary_path.open("wb") as file:
        for chunk in [content] if isinstance(content, str | bytes) else content:
            file.write(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk)
    temporary_path.replace(path)


class _UniqueKeyLoader(yaml.SafeLoader):
    """Rejects duplicate keys, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        if duplicates := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"the key {duplicates[0]} is given twice.")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """Parse a YAML file. Raise `ConfigError` if it is unreadable or malformed, or has a duplicate key."""
    try:
        return yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def dump_yaml(model: BaseModel) -> str:
    """Serialize `model`, omitting the fields that have their default value."""
    return yaml.safe_dump(model.model_dump(mode="json", exclude_defaults=True), sort_keys=False, allow_unicode=True)
