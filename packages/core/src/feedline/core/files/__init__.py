"""Finding files and reading their bytes: local or remote, compressed or not."""

from feedline.core.files._find import Paths, find_files
from feedline.core.files._inputs import Input
from feedline.core.files._local import MappedFile

__all__ = ["Input", "MappedFile", "Paths", "find_files"]
