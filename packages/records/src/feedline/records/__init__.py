"""WebDataset, TFRecord, LibSVM and RecordIO files as datasets."""

from feedline.records._libsvm import read_libsvm
from feedline.records._tfrecord import read_tfrecord
from feedline.records._webdataset import read_webdataset

__all__ = ["read_libsvm", "read_tfrecord", "read_webdataset"]
