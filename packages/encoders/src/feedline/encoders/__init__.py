"""Arrays to and from request bodies, with the names of `sagemaker_training.encoders`."""

from feedline.encoders import content_types, errors
from feedline.encoders._csv import array_to_csv, csv_to_numpy
from feedline.encoders._dispatch import decode, decoders_map, encode, encoders_map
from feedline.encoders._json import array_to_json, json_to_numpy
from feedline.encoders._npy import array_to_npy, npy_to_numpy
from feedline.encoders._recordio import (
    RecordIOWriter,
    array_to_recordio_protobuf,
    read_recordio,
    recordio_protobuf_to_array,
)

_decoders_map = decoders_map  # SageMaker's name for it

__all__ = [
    "RecordIOWriter",
    "array_to_csv",
    "array_to_json",
    "array_to_npy",
    "array_to_recordio_protobuf",
    "content_types",
    "csv_to_numpy",
    "decode",
    "decoders_map",
    "encode",
    "encoders_map",
    "errors",
    "json_to_numpy",
    "npy_to_numpy",
    "read_recordio",
    "recordio_protobuf_to_array",
]
