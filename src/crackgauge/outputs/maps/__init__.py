"""The outputs of a crack map: `map.json`, and each face's drawings and quantities."""

from crackgauge.outputs.maps.files import write_map_files

__all__ = ["write_map_files"]
