"""Finding files and reading their bytes: local or remote, compressed or not."""

from feedline.core.files._find import Paths, find_files
from feedline.core.files._inputs import Input
from feedline.core.files._local import MappedFile
from feedline.core.files._memory import available_memory

__all__ = ["Input", "MappedFile", "Paths", "available_memory", "find_files"]
