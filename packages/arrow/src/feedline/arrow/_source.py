"""Files of any of the three formats as a source."""

from collections.abc import Sequence
from typing import Any

from feedline.arrow._columns import ColumnOptions, Columns
from feedline.arrow._export import ArrowExport
from feedline.arrow._file import File
from feedline.arrow._masked import MaskedExport
from feedline.arrow._partitions import completed
from feedline.core.extend import Source
from feedline.schema import Block, Feature
from feedline.schema.gaps import GapRule


class FileSource(Source):
    def __init__(self, reader_name: str, files: Sequence[File], options: ColumnOptions):
        self._adopt(reader_name, Columns(completed(files, options), options))

    def _adopt(self, reader_name: str, columns: Columns) -> None:
        self._reader_name, self._columns = reader_name, columns
        self.schema, self.encoded_columns = columns.schema, columns.encoded

    def _stored_feature(self, name: str) -> Feature:
        return self.schema[name].stored() if name in self.encoded_columns else self.schema[name]

    def _empty_block(self, columns: Sequence[str]) -> Block:
        return {name: self._stored_feature(name).collate([]) for name in columns}

    def export(self, form: str) -> ArrowExport | MaskedExport | None:
        """Return the rows in a form that keeps what NumPy's dtypes cannot, for a writer.

        Args:
            form: "arrow" for Arrow tables; "json" for the same, but times that were stored as text
                stay text; "masked" for blocks in which a mask marks the nulls.
        """
        if form == "masked":
            return MaskedExport(ArrowExport(self._columns, parse_times=False))
        if form in ("arrow", "json"):
            return ArrowExport(self._columns, parse_times=form == "arrow")
        return None

    def fingerprint(self) -> Any:
        return self._with_options(self._columns.fingerprints())

    def _with_options(self, fingerprints: list[list[Any]]) -> list[Any]:
        pairs = zip(fingerprints, self._columns.files, strict=True)
        files = [[*own, *map(list, file.partition)] for own, file in pairs]
        return files + [
            [name, rule.to_dict()["default"]]
            for name, rule in self.gap_rules().items()
            if rule.default is not None
        ]

    def gap_rules(self) -> dict[str, GapRule]:
        return self._columns.gap_rules

    def identity(self) -> object:
        files = [file.input.identity() for file in self._columns.files]
        defaults = [converter.default for converter in self._columns.converters.values()]
        return files, self._columns.stored_names, defaults

    def __repr__(self) -> str:
        first, *others = self._columns.files
        more = f" and {len(others):,} more" if others else ""
        return f"{self._reader_name}({first.input.name!r}{more})"
