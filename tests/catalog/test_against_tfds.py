"""The real TensorFlow Datasets prepares every kind of feature, and both libraries read it."""

import os

import numpy as np
import pytest

from feedline.catalog import load, read_tfds
from feedline.schema import Ragged

os.environ["NO_GCE_CHECK"] = "true"
tfds = pytest.importorskip("tensorflow_datasets")
tf = pytest.importorskip("tensorflow")
pytest.importorskip("tensorflow_datasets.core.utils.gcs_utils")._is_gcs_disabled = True
F = tfds.features
COUNT = 23


def kinds(rng):
    """By name, a feature and one random value of it."""

    def some(make, most=3):
        return [make() for _ in range(rng.integers(most + 1))]

    def size():
        return int(rng.integers(1, 5))

    def pixels(*shape, dtype=np.uint8):
        return rng.integers(0, np.iinfo(dtype).max, shape, dtype)

    def reals(*shape, dtype=np.float32):
        return rng.normal(size=shape).astype(dtype)

    def word():
        return "".join(rng.choice(list("aé日 "), rng.integers(4)))

    def packed(shape, dtype=np.float64, encoding="bytes"):
        return F.Tensor(shape=shape, dtype=dtype, encoding=encoding)

    step = {"act": F.Tensor(shape=(2,), dtype=np.float32), "words": F.Sequence(F.Text())}
    return {
        "uint64": (np.uint64, np.uint64(2**64 - 1) - np.uint64(size())),
        "half": (np.float16, reals(dtype=np.float16)),
        "flags": (F.Tensor(shape=(2, 2), dtype=np.bool_), reals(2, 2) > 0),
        "middle": (F.Tensor(shape=(2, None, 3), dtype=np.float32), reals(2, size(), 3)),
        "strings": (F.Tensor(shape=(2,), dtype=np.str_), np.array([word(), word()], object)),
        "raw": (packed((2, None)), reals(2, size(), dtype=np.float64)),
        "raw_flags": (packed((3,), np.bool_, "zlib"), reals(3) > 0),
        "grids": (
            F.Sequence(packed((None, None), np.uint8, "zlib"), length=1),
            [pixels(size(), size())],
        ),
        "rows": (F.Sequence(packed((3,))), some(lambda: reals(3, dtype=np.float64))),
        "pairs": (F.Sequence(F.Tensor(shape=(None,), dtype=np.float32), 2), reals(2, size())),
        "deep": (
            F.Sequence(F.Sequence(F.Sequence(np.int32))),
            [[[size()], *some(lambda: some(size))], *some(lambda: some(lambda: some(size)))],
        ),
        "steps": (
            F.Sequence(step),
            some(lambda: {"act": reals(2), "words": [word(), *some(word)]}),
        ),
        "episode": (F.Dataset({"reward": np.float32}), some(lambda: {"reward": reals()})),
        "label": (F.ClassLabel(names=["a b", "é", "c"]), int(rng.integers(-1, 3))),
        "a/b": (F.Text(), word()),
        "box": (F.BBoxFeature(), F.BBox(0.1, 0.2, 0.3 + size() / 10, 0.9)),
        "rgba": (F.Image(shape=(None, None, 4)), pixels(size(), size(), 4)),
        "deep_rgb": (F.Image(shape=(3, 2, 3), dtype=np.uint16), pixels(3, 2, 3, dtype=np.uint16)),
        "depth": (F.Image(shape=(None, 2, 1), dtype=np.float32), reals(size(), 2, 1)),
        "mask": (F.LabeledImage(labels=["sky", "sea"], shape=(2, 2, 1)), pixels(2, 2, 1) % 2),
        "video": (F.Video((None, 4, 3, 3)), pixels(size(), 4, 3, 3)),
        "audio": (F.Audio(sample_rate=8000), rng.integers(-99, 99, size())),
        "pair": (F.Translation(["de", "en"]), {"de": word(), "en": word()}),
        "many": (F.TranslationVariableLanguages(["de", "en"]), {"de": [word(), "x"], "en": "y"}),
        "maybe": (F.Scalar(np.int16, optional=True), size() if size() > 2 else None),
    }


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    rng = np.random.default_rng(0)

    class EveryKind(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.2.0")

        def _info(self):
            features = F.FeaturesDict({n: kind for n, (kind, _) in kinds(rng).items()})
            keys = ({"x": "rgba", "y": "box"}, "label")
            return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=keys)

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for number in range(COUNT):
                yield number, {name: value for name, (_, value) in kinds(rng).items()}

    made = EveryKind(data_dir=tmp_path_factory.mktemp("tfds"))
    config = tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False)
    made.download_and_prepare(download_config=config)
    return made


def their_rows(builder, split):
    in_file_order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    return builder.as_dataset(split, read_config=in_file_order)


def plain(value):
    """Nested lists of Python values, with the dtype of each array of numbers."""
    if isinstance(value, tf.data.Dataset):
        return {"reward": plain(np.array([step["reward"] for step in value], np.float32))}
    if isinstance(value, dict):
        return {name: plain(inner) for name, inner in value.items()}
    if isinstance(value, Ragged | tf.RaggedTensor):
        return [plain(row) for row in value]
    array = np.asarray(value, object if isinstance(value, str | bytes) else None)
    if array.dtype.kind in "OT":
        return [item.encode() if isinstance(item, str) else item for item in array.flat]
    return array.dtype.name, array.tolist()


def test_every_kind_of_feature_reads_alike(builder):
    ours = list(read_tfds(builder.data_dir, "train"))
    assert len(ours) == COUNT
    for row, theirs in zip(ours, their_rows(builder, "train"), strict=True):
        row["grids"] = np.stack(list(row["grids"]))
        row["pairs"] = np.stack(list(row["pairs"]))
        assert plain(row) == plain(theirs)


@pytest.mark.parametrize(
    "split",
    [
        "train[:50%]",
        "train[-7%:]",
        "train[12.5%:87.5%]",
        "train[-2shard:]",
        "train[3:-3] + train[1shard]",
    ],
)
def test_slices_choose_the_same_rows(builder, split):
    ours = read_tfds(builder.data_dir, split).select("half", "depth")
    theirs = [{n: row[n] for n in ("half", "depth")} for row in their_rows(builder, split)]
    assert list(map(plain, ours)) == list(map(plain, theirs))


def test_the_metadata_agrees(builder):
    root = builder.data_path.parent.parent
    ds, info = load("every_kind", "train", root, with_info=True, as_supervised=True)
    assert info.supervised_keys == builder.info.supervised_keys
    assert info.label_names == {"label": ["a b", "é", "c"], "mask": ["sky", "sea"]}
    assert info.features["audio"].sample_rate == 8000
    features, label = ds[0]
    assert (sorted(features), label.shape) == (["x", "y"], ())
