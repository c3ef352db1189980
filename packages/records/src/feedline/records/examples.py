"""The columns of `tf.train.Example` records, for readers that find the records themselves."""

from collections.abc import Collection, Mapping, Sequence

from feedline.core.extend import HasTransients
from feedline.parse.tfrecord import ExampleParser
from feedline.records._example_columns import LeafReader, Storage
from feedline.records._text import NotTextError
from feedline.schema import Block, Schema
from feedline.schema.columns import Indices
from feedline.schema.trees import leaves, nested

__all__ = ["ExampleReader", "NotTextError", "Storage"]


class ExampleReader(HasTransients):
    """Reads records of TFRecord files, and checks both of their CRCs. Threads may share it.

    Args:
        schema: The features, in their stored form. The keys of a dict are joined with "/".
        storage: By path, how the leaves lie that are no plain lists.
        known_keys: If they are given, a record with a key that is neither among them nor in the
            schema raises.
    """

    _transients = ("_parsers",)

    def __init__(
        self,
        schema: Schema,
        storage: Mapping[tuple[str, ...], Storage],
        known_keys: Collection[str] | None = None,
    ):
        self._leaves = [
            LeafReader(leaf, storage.get(leaf.path, Storage())) for leaf in leaves(schema)
        ]
        own_keys = [key for leaf in self._leaves for key in leaf.kinds]
        self._known_keys = None if known_keys is None else [*known_keys, *own_keys]
        self._begin()

    def _begin(self) -> None:
        self._parsers: dict[tuple[str, ...], ExampleParser] = {}

    def read(
        self,
        files: Sequence[bytes | memoryview],
        file_numbers: Indices,
        starts: Indices,
        columns: Sequence[str],
    ) -> Block:
        """Return some records as a block.

        Args:
            files: The contents of the files.
            file_numbers: Which of them each record lies in.
            starts: The offset of each record.
            columns: The names of the columns to give.
        """
        wanted = set(columns)
        readers = [reader for reader in self._leaves if reader.path[0] in wanted]
        if (key := tuple(columns)) not in self._parsers:
            kinds = {name: kind for reader in readers for name, kind in reader.kinds.items()}
            self._parsers[key] = ExampleParser(kinds, self._known_keys)
        parsed = self._parsers[key].parse(files, file_numbers, starts)
        block = nested({reader.path: reader.column(parsed) for reader in readers})
        return {name: block[name] for name in columns}
