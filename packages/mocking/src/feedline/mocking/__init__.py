"""Fake rows for tests: from a schema, or in the place of a dataset or a file."""

from feedline.mocking._check_source import SourceCheckError, check_source
from feedline.mocking._fake import fake
from feedline.mocking._mock_data import mock_data

__all__ = ["SourceCheckError", "check_source", "fake", "mock_data"]
