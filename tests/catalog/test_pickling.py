import pickle

import numpy as np
import pytest

from feedline.catalog import DatasetBuilder, SkipDecoding, load, read_images, read_tfds
from feedline.mocking import fake, mock_data


class Squares(DatasetBuilder):
    schema = {"n": np.int64, "data": bytes}  # noqa: RUF012

    def generate(self, split, files):
        return ({"n": n * n, "data": bytes(1000)} for n in range(100))


def assert_same_copy(dataset):
    """Both before and after it has been read."""
    unread, rows = pickle.dumps(dataset), list(dataset)
    for pickled in (unread, pickle.dumps(dataset)):
        np.testing.assert_equal(list(pickle.loads(pickled)), rows)
        assert len(pickled) < 20_000


@pytest.mark.parametrize("decoders", [None, {"data": SkipDecoding()}, {"data": len}])
def test_prepared_datasets(decoders):
    assert_same_copy(load(Squares, "train[10:]", decoders=decoders))


def test_tfds_folders(write_tfds):
    label = {"type": "ClassLabel", "content": {"num_classes": 9}}
    features = {"type": "FeaturesDict", "content": {"n": label}}
    assert_same_copy(read_tfds(write_tfds(features, {"train": [[{"n": [1]}], [{"n": [8]}]]})))


def test_image_folders(tmp_path, picture):
    (tmp_path / "a.png").write_bytes(picture(9))
    assert_same_copy(read_images(tmp_path))


def test_fake_rows():
    assert_same_copy(fake(Squares.schema, 5000, missing=0.1))
    with mock_data(50):
        digits = load("mnist", "test", as_supervised=True)
    assert_same_copy(digits)
    with mock_data(as_dataset_fn=lambda *_, **__: [{"label": 3}]):
        assert_same_copy(load("mnist", "test"))
