"""What answers a call of a reader while mocks are in force."""

import inspect
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from feedline.catalog import DatasetBuilder, load, read_tfds
from feedline.core import Dataset, FormatError, read
from feedline.core.errors import MissingFileError
from feedline.core.extend import (
    WRITERS,
    check_options,
    choose_plugin,
    find_source,
    installed_plugins,
    is_cache,
    substitute,
)
from feedline.mocking._datasets import fake_load, fake_read_tfds, mocked_info
from feedline.mocking._files import fake_files
from feedline.mocking._mock import Mock


class ActiveMock(NamedTuple):
    mock: Mock
    folder: str
    """It ends with the mock, and holds the caches that are written meanwhile."""

    def cache_folder(self, path: str | os.PathLike[str]) -> str:
        real = os.fsencode(os.path.realpath(os.path.expanduser(path)))
        name = blake2b(real, digest_size=16, usedforsecurity=False).hexdigest()
        return os.path.join(self.folder, name)


class _Call:
    """A call of a reader whose first argument says where the files are."""

    def __init__(
        self, reader: Callable[..., Any], arguments: tuple[Any, ...], options: Mapping[str, Any]
    ):
        self.reader = reader
        try:
            self._bound = inspect.signature(reader).bind(*arguments, **options)
        except TypeError as error:
            raise TypeError(f"{reader.__name__}() {error}") from None
        self._paths_name = next(iter(self._bound.signature.parameters))
        # Looking at an iterator of paths would use up what the real reader needs.
        if isinstance(self.paths, Iterator) and not hasattr(self.paths, "read"):
            self._bound.arguments[self._paths_name] = list(self.paths)

    @property
    def paths(self) -> Any:
        return self._bound.arguments.get(self._paths_name)

    @property
    def options(self) -> dict[str, Any]:
        """The other arguments that the caller gave, by name."""
        given = self._bound.arguments | self._bound.kwargs
        parameters = self._bound.signature.parameters.values()
        left_out = {self._paths_name, *(p.name for p in parameters if p.kind == p.VAR_KEYWORD)}
        return {name: value for name, value in given.items() if name not in left_out}

    def run(self, paths: Any, **changes: Any) -> Any:
        """Call the real reader."""
        self._bound.arguments.update({self._paths_name: paths, **changes})
        return self.reader(*self._bound.args, **self._bound.kwargs)


class MockOverride:
    """Core's `Override`, for mocks that are listed from the innermost outwards."""

    def __init__(self, mocks: list[ActiveMock]):
        self._mocks = mocks

    def cache_folder(self, path: str) -> str:
        return self._mocks[0].cache_folder(path)

    def read(
        self, reader: Callable[..., Any], arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> Any:
        call, innermost = _Call(reader, arguments, options), self._mocks[0].mock
        if reader is inspect.unwrap(load):
            return fake_load(innermost, call.paths, **call.options)
        if reader is inspect.unwrap(DatasetBuilder.prepare):
            return mocked_info(innermost, arguments[0].info)
        if reader.__name__ == "make_csv_dataset":
            return self._make_csv_dataset(call)
        if (rows := self._fake_files(call.paths, call.options)) is not None:
            if reader is inspect.unwrap(read):
                _check_plugin_options(call.paths, **call.options)
            return substitute(rows)
        if reader is inspect.unwrap(read_tfds):
            return fake_read_tfds(innermost, call.paths, **call.options)
        reads_caches = reader is inspect.unwrap(read) or reader.__name__ == "read_cache"
        if reads_caches and (folder := self._written_cache(call.paths)):
            return substitute(call.run(folder))
        return call.run(call.paths)

    def _fake_files(self, paths: Any, options: Mapping[str, Any]) -> Dataset | None:
        """Return the rows of the innermost mock that covers `paths`."""
        for mock, _ in self._mocks:
            if (rows := fake_files(mock, paths, options)) is not None:
                return rows
        return None

    def _written_cache(self, path: Any) -> str | None:
        """Return the folder of a cache that was written for `path` under any of the mocks."""
        if not isinstance(path, str | os.PathLike):
            return None
        local = os.fsdecode(path).removeprefix("file://")
        return next(filter(is_cache, (mock.cache_folder(local) for mock in self._mocks)), None)

    def _make_csv_dataset(self, call: _Call) -> Any:
        """Have the fake rows parsed like real ones, so that they get TensorFlow's types."""
        names = call.options.get("column_names")
        if (rows := self._fake_files(call.paths, {"names": names})) is None:
            return call.run(call.paths)
        dataset = call.run(
            _as_csv_file(rows),
            # A call with neither names nor a header is refused, as it is with real files.
            header=names is not None or call.options.get("header", True),
            field_delim=",",
            use_quote_delim=True,
            compression_type=None,
            encoding="utf-8",
        )
        return substitute(dataset)


def _as_csv_file(rows: Dataset) -> io.BytesIO:
    write = choose_plugin(installed_plugins(WRITERS), "feedline-csv:csv", "mock_data").load()
    with tempfile.NamedTemporaryFile() as file:
        write(rows, file.name)
        return io.BytesIO(file.read())


def _check_plugin_options(paths: Any, /, format: str | None = None, **options: Any) -> None:
    """Refuse the options of `read` that the plugin for `paths` would not take."""
    options = {name: value for name, value in options.items() if name not in ("split", "filters")}
    try:
        plugins = [find_source(paths, format)]
    except (FormatError, MissingFileError):
        # A mocked folder does not exist, and so does not show which plugin would read it.
        plugins = installed_plugins()
    check_options(options, plugins)
