"""A cache of compiled templates, which are otherwise compiled by every run."""

from contextlib import suppress
from pathlib import Path

from jinja2 import FileSystemBytecodeCache
from jinja2.bccache import Bucket


class TemplateCache(FileSystemBytecodeCache):
    """Keeps bytecode in `__pycache__` beside the templates. As with Python's own, a failed write is ignored."""

    def __init__(self, template_directory: Path) -> None:
        """Use `__pycache__` in `template_directory` as the cache directory. The first write creates it."""
        super().__init__(str(template_directory / "__pycache__"))

    def dump_bytecode(self, bucket: Bucket) -> None:
        """Write `bucket` to the cache if the directory is writable."""
        with suppress(OSError):
            Path(self.directory).mkdir(exist_ok=True)
            super().dump_bytecode(bucket)
