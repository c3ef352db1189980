"""Transforms that are fitted on training data, saved as JSON, and reused in serving."""

from feedline.preprocess._buckets import QuantileBuckets
from feedline.preprocess._cross import Cross
from feedline.preprocess._lookup import Lookup
from feedline.preprocess._numbers import LogScale, Standardize
from feedline.preprocess._one_hot import OneHot
from feedline.preprocess._preprocessor import Preprocessor
from feedline.preprocess._time import TimeParts
from feedline.preprocess._vocabulary import Vocabulary

__all__ = [
    "Cross",
    "LogScale",
    "Lookup",
    "OneHot",
    "Preprocessor",
    "QuantileBuckets",
    "Standardize",
    "TimeParts",
    "Vocabulary",
]
