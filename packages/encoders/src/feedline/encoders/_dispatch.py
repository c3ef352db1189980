"""Choosing the codec for a content type."""

import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from feedline.encoders._bodies import as_text, codec_of
from feedline.encoders._csv import array_to_csv, csv_below_header, csv_to_numpy
from feedline.encoders._json import array_to_json, json_to_numpy
from feedline.encoders._npy import array_to_npy, npy_to_numpy
from feedline.encoders._recordio import array_to_recordio_protobuf, read_piece, recordio_features
from feedline.encoders._typed import block_of, records_block
from feedline.encoders._typed_csv import csv_block
from feedline.encoders._typed_json import json_block
from feedline.encoders.content_types import CSV, JSON, NPY, RECORDIO_PROTOBUF
from feedline.encoders.errors import ClientError, CodecError, UnsupportedFormatError
from feedline.schema import Block, FeatureLike, Schema

encoders_map: dict[str, Callable[..., Any]] = {
    NPY: array_to_npy,
    CSV: array_to_csv,
    JSON: array_to_json,
    RECORDIO_PROTOBUF: array_to_recordio_protobuf,
}
decoders_map: dict[str, Callable[..., Any]] = {
    NPY: npy_to_numpy,
    CSV: csv_to_numpy,
    JSON: json_to_numpy,
    RECORDIO_PROTOBUF: recordio_features,
}


class _MediaType(NamedTuple):
    name: str
    charset: str | None
    header: bool | None
    """RFC 4180's parameter of CSV."""


def encode(array_like: Any, content_type: str) -> Any:
    """Write an array as the body of a request or response.

    Args:
        array_like: An array, nested lists, or a series or data frame; for JSON also a dict.
        content_type: Such as "text/csv", in any letter case and with any parameters.

    Returns:
        Bytes for a binary format. Text is `str`, or bytes if a charset other than UTF-8 is named.

    Raises:
        UnsupportedFormatError: No codec takes the content type.
        ValueError: The format cannot hold a value unchanged.

    Example:
        >>> from feedline.encoders import encode
        >>> encode([[1, 0.5]], "application/json")
        '[[1, 0.5]]'
    """
    media = _media_type(content_type)
    body = _find(encoders_map, "encode", content_type, media.name)(array_like)
    if not (media.charset and isinstance(body, str)) or codec_of(media.charset) == "utf-8":
        return body
    try:
        return body.encode(media.charset)
    except UnicodeError as error:
        raise ClientError(f"the response cannot be written in {media.charset}: {error}") from None


def decode(obj: Any, content_type: str, schema: Mapping[str, FeatureLike] | None = None) -> Any:
    """Read the body of a request or response.

    Args:
        obj: The body, as text or bytes.
        content_type: Such as "text/csv", in any letter case and with any parameters.
        schema: The features of the columns. With it nothing is inferred, so a row reads the same
            alone and in any batch.

    Returns:
        One array or, with `schema`, a dict of columns.

    Raises:
        UnsupportedFormatError: No codec takes the content type.
        ClientError: The body is malformed, or does not fit the schema.

    Example:
        >>> from feedline.encoders import decode
        >>> decode("02134,9.5", "text/csv", {"zip": str, "price": float})["zip"].tolist()
        ['02134']
    """
    media = _media_type(content_type)
    decoder = _find(decoders_map, "decode", content_type, media.name)
    if media.charset and media.name not in (NPY, RECORDIO_PROTOBUF) and not isinstance(obj, str):
        obj = as_text(obj, codec_of(media.charset))
    if schema is not None:
        schema = schema if isinstance(schema, Schema) else Schema(schema)
        return _decode_block(obj, decoder, schema, media.header)
    if media.header and decoder is csv_to_numpy:
        return csv_below_header(obj)
    return decoder(obj)


def _decode_block(
    body: Any, decoder: Callable[..., Any], schema: Schema, header: bool | None
) -> Block:
    if not schema:
        raise ValueError("the schema has no columns")
    if decoder is csv_to_numpy:
        return csv_block(body, schema, header)
    if decoder is recordio_features:
        return records_block(*read_piece(body), schema)
    if decoder is json_to_numpy:
        return json_block(body, schema)
    return block_of(decoder(body), schema)


def _media_type(content_type: object) -> _MediaType:
    if not isinstance(content_type, str):
        raise UnsupportedFormatError(content_type)
    return _parse(content_type)


@lru_cache(maxsize=64)
def _parse(content_type: str) -> _MediaType:
    name, *parameters = content_type.lower().split(";")
    pairs = (parameter.partition("=") for parameter in parameters)
    values = {key.strip(): value.strip().strip("\"'") for key, _, value in pairs}
    header = {"present": True, "absent": False}.get(values.get("header", ""))
    return _MediaType(name.strip(), values.get("charset"), header)


def _find(
    codecs: Mapping[str, Callable[..., Any]], action: str, content_type: str, name: str
) -> Callable[..., Any]:
    found = codecs.get(content_type) or codecs.get(name)
    if found is None:
        found = next((codecs[key] for key in codecs if key.lower() == name), None)
    if found is None and name not in (CSV, JSON, NPY, RECORDIO_PROTOBUF):
        found = getattr(_plugin(name), action, None)
    if found is None:
        raise UnsupportedFormatError(content_type)
    return found


def _plugin(name: str) -> object:
    entries = _plugin_entries(tuple(sys.path)).get(name, [])
    packages = sorted(entry.dist.name if entry.dist else entry.value for entry in entries)
    if len({entry.value for entry in entries}) > 1:
        raise CodecError(f"{' and '.join(packages)} each have a codec for {name}; uninstall one")
    try:
        return entries[0].load() if entries else None
    except Exception as error:
        raise CodecError(f"the {name} codec of {packages[0]} is broken: {error!r}") from error


@lru_cache(maxsize=1)
def _plugin_entries(path: tuple[str, ...]) -> dict[str, list[Any]]:
    """Listed once for each `sys.path`, so that a request of an unknown type stays cheap."""
    from importlib.metadata import entry_points

    entries: dict[str, list[Any]] = {}
    for entry in entry_points(group="feedline.codecs"):
        entries.setdefault(entry.name.lower(), []).append(entry)
    return entries
