"""JSON with a schema. A long list of objects is taken apart without making a dict for each."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.encoders._bodies import Body, as_bytes
from feedline.encoders._json import load_json
from feedline.encoders._typed import block_of, typed_column
from feedline.encoders._values import MAX_DEPTH
from feedline.encoders.errors import ClientError
from feedline.parse.arrays import json_depth
from feedline.parse.json_values import Kind, Objects, Values, document
from feedline.schema import Block, Feature, Schema, Tensor, Text

_SHORT_BODY = 4096
_INTEGER, _FLOAT = np.dtype(np.int64), np.dtype(np.float64)


def json_block(body: Body, schema: Schema) -> Block:
    # Whatever is unusual or wrong is left to `block_of`, which also words the errors.
    with suppress(ClientError, UnicodeError):
        if len(body) > _SHORT_BODY and (rows := _objects(body, schema)) is not None:
            return {name: _column(name, rows[name], feature) for name, feature in schema.items()}
    return block_of(load_json(body), schema)


def _objects(body: Body, schema: Schema) -> Objects | None:
    """Return the rows, if the body is a list of objects which all have the schema's keys."""
    text = body.encode() if isinstance(body, str) else bytes(as_bytes(body))
    if not text.isascii():
        text.decode()  # It raises unless the text is UTF-8.
    whole = document(text)
    if whole is not None and whole.seen == Kind.OBJECT and "instances" not in schema:
        whole = whole.fields(["instances"])["instances"]
    if whole is None or whole.seen != Kind.ARRAY:
        return None
    rows = whole.items()[0].fields(list(schema))
    kinds = int(np.bitwise_or.reduce(rows.seen))
    if not kinds or kinds & Kind.ABSENT:  # All values of a row that is no object are absent.
        return None
    is_flat = text.lstrip()[:1] == b"[" and not (rows.others or kinds & (Kind.ARRAY | Kind.OBJECT))
    return rows if is_flat or json_depth(text) <= MAX_DEPTH else None


def _column(name: str, values: Values, feature: Feature) -> Any:
    cells: Any = None
    if values.seen == Kind.STRING:
        cells = values.strings() if type(feature) is Text else values.strings().tolist()
    elif type(feature) is Tensor and not (feature.shape or feature.gaps):
        if feature.dtype.kind == "f":
            cells = values.numbers(_FLOAT, gap=np.nan, exact=True)
            if cells is not None and values.seen & Kind.INTEGER:
                cells[values.of_kind(Kind.INTEGER)] += 0.0  # The integer -0 is 0.
        elif feature.dtype.kind in "iu" and values.seen & ~Kind.LONG == Kind.INTEGER:
            cells = values.numbers(_INTEGER)
    if cells is None:
        texts = values.json()
        with_commas = np.insert(texts.data, texts.offsets[1:-1], ord(","))
        cells = json.loads(b"[%b]" % with_commas.tobytes())
    return typed_column(name, cells, feature)
