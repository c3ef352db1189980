"""What opening compressed or remote files has shown, kept by `index=` for later runs and ranks."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from feedline.core.extend import fact_keeper
from feedline.core.files import Input
from feedline.csv._files import CsvFile
from feedline.csv._header import Header
from feedline.parse import Dialect, Layout

_VERSION = 1


class Kept:
    """Facts about some files. Each is JSON, and `settings` has all else that it depends on."""

    def __init__(self, inputs: Sequence[Input], index: bool | str | os.PathLike[str]):
        self._inputs, self._keep = inputs, None
        # Plain local files are quick to look at, and their row index takes the whole folder.
        if not (isinstance(index, bool) or any(source.mapped() for source in inputs)):
            self._keep = fact_keeper(inputs, index)

    def __bool__(self) -> bool:
        return self._keep is not None

    def fact(self, settings: list[Any], find: Callable[[], Any]) -> Any:
        assert self._keep is not None
        return json.loads(self._keep([*settings, _VERSION], lambda: json.dumps(find()).encode()))

    def files(self, settings: list[Any], find: Callable[[], list[CsvFile]]) -> list[CsvFile]:
        return self.files_from(self.fact(settings, lambda: described(find()))) if self else find()

    def files_from(self, description: Any) -> list[CsvFile]:
        headers = [_header_from(json.loads(text)) for text in description["headers"]]
        return [
            CsvFile(self._inputs[number], headers[header], encoding, None, number)
            for number, header, encoding in description["files"]
        ]


def described(files: list[CsvFile]) -> dict[str, Any]:
    texts = {header: _header_text(header) for header in {file.header for file in files}}
    numbers = {text: number for number, text in enumerate(sorted(set(texts.values())))}
    own = [[file.number, numbers[texts[file.header]], file.encoding] for file in files]
    return {"headers": list(numbers), "files": own}


def _header_text(header: Header) -> str:
    dialect, *widths = header.layout
    plain = {"preamble": header.preamble.hex(), "layout": [asdict(dialect), *widths]}
    return json.dumps(vars(header) | plain)


def _header_from(saved: dict[str, Any]) -> Header:
    (dialect, *widths), written = saved["layout"], saved["written_names"]
    typed: dict[str, Any] = {
        "preamble": bytes.fromhex(saved["preamble"]),
        "layout": Layout(Dialect(**dialect), *widths),
        "names": tuple(saved["names"]),
        "written_names": None if written is None else tuple(written),
    }
    return Header(**saved | typed)
