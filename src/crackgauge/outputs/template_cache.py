"""Keeps compiled templates in the user's cache folder, since compiling the report's takes a tenth of a short run."""

from contextlib import suppress
from pathlib import Path

from jinja2 import FileSystemBytecodeCache
from jinja2.bccache import Bucket
from platformdirs import user_cache_path

from crackgauge.storage import write_bytes


class TemplateCache(FileSystemBytecodeCache):
    """Jinja's cache of compiled templates. A page is still written if the cache is damaged, full or read-only."""

    def __init__(self) -> None:
        super().__init__(str(user_cache_path("crackgauge") / "templates"), "%s")

    def load_bytecode(self, bucket: Bucket) -> None:
        """Fill the bucket with a template's stored code, if that is intact and its source is unchanged."""
        with suppress(Exception):  # a damaged file can fail in any way
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        """Store a template's code, if that is possible."""
        with suppress(OSError):
            write_bytes(Path(self.directory, bucket.key), bucket.bytecode_to_string())
