"""Transforms that are fitted on training data, saved as JSON, and reused in serving."""

from feedline.preprocess._numbers import LogScale, QuantileBuckets, Standardize
from feedline.preprocess._preprocessor import Preprocessor
from feedline.preprocess._time import TimeParts
from feedline.preprocess._vocabulary import Vocabulary

__all__ = ["LogScale", "Preprocessor", "QuantileBuckets", "Standardize", "TimeParts", "Vocabulary"]
