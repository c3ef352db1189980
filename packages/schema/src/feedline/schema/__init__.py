"""Features, schemas, and the column types that feedline's packages exchange."""

from feedline.schema._base_feature import Feature, Spec
from feedline.schema._categories import ClassLabel, Hashed
from feedline.schema._csr import SparseRow, SparseRows
from feedline.schema._features import Bytes, Tensor, Text
from feedline.schema._image import Image, LabeledImage
from feedline.schema._inference import feature_of
from feedline.schema._json import Json
from feedline.schema._json_column import JsonColumn
from feedline.schema._media import Audio, BBox, ByteText, EncodedText
from feedline.schema._ragged import Ragged
from feedline.schema._schema import FeatureLike, Schema, as_feature
from feedline.schema._sequence import Sequence
from feedline.schema._sparse import Sparse
from feedline.schema._text import TextColumn
from feedline.schema._timestamp import Timestamp
from feedline.schema.columns import Block, Column
from feedline.schema.errors import DataError, FeedlineError

__all__ = [
    "Audio",
    "BBox",
    "Block",
    "ByteText",
    "Bytes",
    "ClassLabel",
    "Column",
    "DataError",
    "EncodedText",
    "Feature",
    "FeatureLike",
    "FeedlineError",
    "Hashed",
    "Image",
    "Json",
    "JsonColumn",
    "LabeledImage",
    "Ragged",
    "Schema",
    "Sequence",
    "Sparse",
    "SparseRow",
    "SparseRows",
    "Spec",
    "Tensor",
    "Text",
    "TextColumn",
    "Timestamp",
    "as_feature",
    "feature_of",
]
