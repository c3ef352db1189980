import gzip
import io
import json
import zlib

import numpy as np
import pytest
from PIL import Image as Pillow

from feedline.catalog import DatasetNotFoundError, SkipDecoding, load, read_tfds
from feedline.core import FileChangedError, StateError, read
from feedline.image import Compose, RandomHorizontalFlip, Resize
from feedline.mocking import mock_data
from feedline.schema import (
    Audio,
    BBox,
    Bytes,
    ByteText,
    ClassLabel,
    DataError,
    EncodedText,
    Image,
    Schema,
    Sequence,
    Tensor,
    Text,
)

MODULE = "tensorflow_datasets.core.features.some_module"


def node(name, kind, **body):
    return {"pythonClassName": f"{MODULE}.{name}", kind: body}


def oldest(name, **content):
    return {"type": f"{MODULE}.{name}", "content": content}


def shape(*sizes):
    return {"dimensions": list(map(str, sizes))} if sizes else {}


def tensor(dtype, *sizes, **more):
    return node("Tensor", "tensor", dtype=dtype, shape=shape(*sizes), **more)


def sequence(feature, length=-1):
    return node("Sequence", "sequence", feature=feature, length=str(length))


def fields(**features):
    return node("FeaturesDict", "featuresDict", features=features)


TEXT, IDS = node("Text", "text"), fields(id=tensor("int64"))


def numbered(*sizes, first=0):
    numbers = iter(range(first, first + sum(sizes)))
    return [[{"id": [next(numbers)]} for _ in range(size)] for size in sizes]


def ids(dataset):
    return dataset.to_arrays()["id"].tolist()


def raw(values, dtype):
    return np.array(values, dtype).tobytes()


@pytest.mark.parametrize(
    ("feature", "examples", "expected"),
    [
        (tensor("uint64"), [{"x": [-1]}], [2**64 - 1]),
        (tensor("bool", 2), [{"x": [1, 0]}], [[True, False]]),
        (tensor("float64"), [{"x": [0.1]}], [float(np.float32(0.1))]),
        (tensor("int8", -1, 2), [{"x": [1, -2]}, {"x": []}, {}], [[[1, -2]], [], []]),
        (tensor("int8", 2, -1), [{"x": [1, 2, 3, 4]}, {"x": []}], [[[1, 2], [3, 4]], [[], []]]),
        (tensor("string", 2), [{"x": [b"\xff\0", b""]}], [[b"\xff\0", b""]]),
        (tensor("int16", optional=True), [{}, {"x": [3]}], [-32768, 3]),
        (tensor("float64", 1, encoding="bytes"), [{"x": [raw([0.1], "f8")]}], [[0.1]]),
        (
            sequence(tensor("int16", -1, -1, encoding="zlib")),
            [
                {
                    "x/value": [zlib.compress(raw(v, "i2")) for v in ([1, 2], [3, 4])],
                    "x/shape": [1, 2, 2, 1],
                },
                {"x/value": [], "x/shape": []},
            ],
            [[[[1, 2]], [[3], [4]]], []],
        ),
        (TEXT, [{"x": ["é".encode()]}, {}], ["é", ""]),
        (node("ClassLabel", "classLabel", numClasses="2"), [{"x": [-1]}, {"x": [1]}], [-1, 1]),
        (sequence(tensor("int32", -1), 2), [{"x": [1, 2, 3, 4]}], [[[1, 2], [3, 4]]]),
        (sequence(tensor("int32", 2), 1), [{"x": [1, 2]}], [[[1, 2]]]),
        (
            sequence(sequence(tensor("int32"))),
            [{"x/ragged_flat_values": [1, 2, 3], "x/ragged_row_lengths_0": [2, 0, 1]}, {}],
            [[[1, 2], [], [3]], []],
        ),
        (node("Audio", "audio", lazyDecode=True), [{"x": [b"RIFF"]}], [b"RIFF"]),
        (
            node("Audio", "audio", shape=shape(-1), dtype="int16", encoding="BYTES"),
            [{"x": [raw([5, -5], "i2")]}],
            [[5, -5]],
        ),
    ],
)
def test_each_kind_of_leaf(write_tfds, feature, examples, expected):
    ds = read_tfds(write_tfds(fields(x=feature), {"train": [examples]}))
    column = ds.to_arrays()["x"]
    assert column.tolist() == expected
    assert column.dtype == ds.element_spec["x"].dtype
    assert ds.sample([len(expected) - 1, 0]).to_arrays()["x"].tolist() == [
        expected[-1],
        expected[0],
    ]


def test_names_nest_by_the_tree_and_not_by_their_slashes(write_tfds, picture):
    label = node("ClassLabel", "classLabel", numClasses="2")
    video = node("Video", "video", shape=shape(-1, 4, 5, 1), dtype="uint8", encodingFormat="png")
    root = fields(**{"clip": video, "clip/id": label, "things": sequence(fields(**{"a/b": label}))})
    example = {"clip": [picture(7), picture(9, "JPEG")], "clip/id": [1], "things/a/b": [0, 1]}
    folder = write_tfds(root, {"train": [[example]]})
    (folder / "things-a.b.labels.txt").write_bytes("\ufeff cup \r\n\r\nhat\r\n".encode())
    (row,), info = load("toy", "train", with_info=True)
    assert info.label_names == {"clip/id": ["0", "1"], "things/a/b": ["cup", "hat"]}
    assert info.features["things"]["a/b"].int2str(1) == "hat"
    assert (row["clip"].shape, row["clip"][:, 0, 0, 0].tolist()) == ((2, 4, 5, 1), [7, 9])
    assert (row["clip/id"], row["things"]["a/b"].tolist()) == (1, [0, 1])


TODAY = {
    "audio": node("Audio", "audio", shape=shape(-1), dtype="int64", sampleRate="8000"),
    "boxes": sequence(node("BBoxFeature", "boundingBox", shape=shape(4), dtype="float32")),
    "image": node("Image", "image", shape=shape(-1, -1, 3), dtype="uint8"),
    "label": node("ClassLabel", "classLabel", numClasses="2"),
    "many": node("Any", "translation", languages=["de"], variableLanguagesPerExample=True),
    "someText": {
        "pythonClassName": f"{MODULE}.Text",
        "jsonFeature": {"json": '{"use_encoder": true}'},
    },
}
OLDEST = oldest(
    "FeaturesDict",
    audio=oldest("Audio", shape=[None], dtype="int64", sample_rate=8000, file_format="wav"),
    boxes=oldest("Sequence", feature=oldest("BBoxFeature", shape=[4]), length=None),
    image=oldest("Image", shape=[None, None, 3], dtype="uint8", encoding_format="png"),
    label=oldest("ClassLabel", num_classes=2),
    many=oldest("TranslationVariableLanguages", languages=["de"]),
    someText=oldest("Text", use_encoder=True),
)
MIDDLE = {"type": f"{MODULE}.FeaturesDict", "proto_cls": "tensorflow_datasets.FeaturesDict"}


@pytest.mark.parametrize(
    "root",
    [
        fields(**TODAY),
        MIDDLE | {"content": {"features": TODAY}},
        MIDDLE | {"content": json.dumps({"features": TODAY})},
        OLDEST,
    ],
)
def test_the_three_spellings_give_one_schema(write_tfds, root):
    write_tfds(root, {"train": [[{}]]})
    assert load("toy", "train").schema == Schema(
        {
            "audio": Audio(sample_rate=8000),
            "boxes": Sequence(BBox()),
            "image": Image(),
            "label": ClassLabel(["0", "1"]),
            "many": Sequence({"language": Text(), "translation": Text()}),
            "someText": Tensor((None,), np.int64),
        }
    )


@pytest.mark.parametrize(
    ("suffix", "tokens", "expected"),
    [("bytes", "", ByteText()), ("subwords", "'a_'\n'b'\n", EncodedText(259))],
)
def test_a_vocabulary_file_gives_the_size(write_tfds, suffix, tokens, expected):
    folder = write_tfds(fields(t=TODAY["someText"]), {"train": [[{"t": [66, 256]}]]})
    (folder / f"t.text.{suffix}").write_text(f"### Encoder\n### Metadata: {{}}\n{tokens}")
    ds = read_tfds(folder)
    assert (ds.schema["t"], ds[0]["t"].dtype, ds[0]["t"].tolist()) == (
        expected,
        np.int64,
        [66, 256],
    )


def test_empty_dicts_are_left_out(write_tfds):
    root = fields(id=tensor("int64"), metadata=fields(), steps=sequence(fields(info=fields())))
    assert list(read_tfds(write_tfds(root, {"train": numbered(1)}))) == [{"id": 0}]


def test_the_root_may_be_a_translation(write_tfds):
    root = node("Translation", "translation", languages=["pt", "en"])
    write_tfds(
        root,
        {"train": [[{"en": [b"hi"], "pt": [b"oi"]}]]},
        supervisedKeys={"input": "pt", "output": "en"},
    )
    assert list(load("toy", "train", as_supervised=True)) == [("oi", "hi")]


def test_supervised_keys_may_nest_and_repeat(write_tfds):
    a, b = {"featureKey": "a"}, {"featureKey": "b"}
    keys = {"tuple": {"items": [{"dict": {"dict": {"x": a, "y": b}}}, a, a]}}
    root = fields(a=tensor("int64", 1), b=tensor("int64"))
    write_tfds(root, {"train": [[{"a": [1], "b": [2]}]]}, supervisedKeys=keys)
    ((features, label, weight),) = load("toy", "train", as_supervised=True)
    label += 5
    assert (features, label, weight) == ({"x": [1], "y": 2}, [6], [1])


@pytest.mark.parametrize(
    ("split", "expected"),
    [
        ("train", range(50)),
        ("train[:5%]", range(2)),
        ("train[:7%]", range(4)),
        ("train[-1%:]", range(50)),
        ("train[25:75%]", range(12, 38)),
        ("train[:12.5%]", range(6)),
        ("train[1_5:-30]", range(15, 20)),
        ("train[1shard]", range(17, 33)),
        ("train[-1shard]", range(33, 50)),
        ("train[:2shard]", range(33)),
        ("my-test[:1] + train[48:]+train[49:]+train[:0]", [100, 48, 49, 49]),
        ("all", [*range(50), 100, 101]),
    ],
)
def test_split_strings(write_tfds, split, expected):
    write_tfds(IDS, {"train": numbered(17, 16, 17), "my-test": numbered(0, 2, first=100)})
    ds, info = load("toy", split, with_info=True)
    assert ids(ds) == list(expected)
    assert len(ds) == info.splits[split].num_examples == len(expected)
    order = np.random.default_rng(0).permutation(len(ds))
    assert ids(ds.sample(order)) == [expected[i] for i in order]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train[:6]", "6 lies outside 'train', which has 5 rows"),
        ("train[:101%]", "between -100 and 100"),
        ("train[3:2]", "has no rows"),
        ("train[:0shard]", "has no rows"),
        ("train[1shard]", "outside"),
        ("all[:1]", "cannot be sliced"),
        *((text, "is not a split") for text in ("train[:]", "train[1]", "train[1.5:]", "")),
        *((text, "is not a split") for text in ("train[1%:2shard]", "train[ :2]", "train+")),
    ],
)
def test_bad_split_strings(write_tfds, split, message):
    with pytest.raises(ValueError, match=message):
        read_tfds(write_tfds(IDS, {"train": numbered(5)}), split)


def test_exact_shuffle_and_resume(write_tfds):
    write_tfds(IDS, {"train": numbered(700, 1, 299)})
    write_tfds(IDS, {"train": numbered(700, 1, 299, first=1)}, "other/1.0.0")

    def batches(name="toy", split="train[:900]"):
        return load(name, split).shuffle(seed=3).batch(64)

    whole, iterator = ids(batches()), iter(batches())
    assert sorted(whole) == list(range(900)) != whole
    next(iterator)
    state = iterator.state_dict()
    assert [i for batch in batches().iterator(state=state) for i in batch["id"]] == whole[64:]
    for other in (batches("other"), batches(split="train[1:901]")):
        with pytest.raises(StateError):
            other.iterator(state=state)


def test_configs_and_versions_are_chosen(write_tfds, tmp_path):
    for number, place in enumerate(["a/1.9.0", "a/1.10.0", "b/2.0.0"]):
        write_tfds(IDS, {"train": numbered(1, first=number)}, f"toy/{place}")
    top = tmp_path / "data/toy"
    with pytest.raises(DatasetNotFoundError, match="has the configs 'a', 'b'"):
        load("toy")
    (top / ".config").mkdir()
    (top / ".config/metadata.json").write_text('{"default_config_name": "a"}')
    names = ["toy", "toy/a:1.9.*", "toy:1.9.0", "toy/b"]
    assert [ids(load(name)["train"]) for name in names] == [[1], [0], [0], [2]]
    assert [ids(read(folder)) for folder in (top, top / "b", top / "a/1.9.0")] == [[1], [2], [0]]
    for name, message in [
        ("toi", "Did you mean 'toy'"),
        ("mnsit", "Did you mean 'mnist'"),
        ("toy/c", "Its configs are 'a', 'b'"),
        ("toy/b:3.0.0", "only '2.0.0'"),
        ("toy:3.0.0", "no version 3.0.0"),
        ("../toy", "not a dataset's name"),
    ]:
        with pytest.raises(ValueError, match=message):
            load(name)


def test_a_folder_of_tfds_is_used_in_the_place_of_a_download(write_tfds, picture):
    example = {"image": [picture(3, size=(28, 28))], "label": [4]}
    splits = [{"name": "train", "numShards": "2", "statistics": {"numExamples": "3"}}]
    folder = write_tfds({}, {"train": [[example], [example] * 2]}, "mnist/1.0.0")
    (folder / "dataset_info.json").write_text(json.dumps({"name": "mnist", "splits": splits}))
    (folder / "features.json").unlink()
    ds, info = load("mnist", "train[1shard]", download=False, with_info=True)
    assert (len(ds), ds[0]["image"].shape, info.version) == (2, (28, 28, 1), "1.0.0")
    with pytest.raises(DatasetNotFoundError, match=r"no features\.json"):
        read_tfds(folder)


def test_only_the_shards_of_a_slice_are_needed(write_tfds):
    folder = write_tfds(IDS, {"train": numbered(2, 2)})
    (folder / "toy-train.tfrecord-00000-of-00002").unlink()
    assert ids(read_tfds(folder, "train[3:]")) == [3]
    with pytest.raises(DatasetNotFoundError, match="00000-of-00002 is missing"):
        read_tfds(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-5] + b"?" + data[-4:], ", record 2: the record's contents fail"),
        (lambda data: data[:31] + b"?" + data[32:], ", record 1: the record's length fails"),
        (lambda data: data[:-1], ", record 2: the file ends inside"),
        (lambda data: data + b"\0", ", record 3: the file ends inside"),
        (lambda data: data[: len(data) // 3 * 2], " holds 2 records, but dataset_info.json says 3"),
        (lambda data: gzip.compress(data, 0), ", record 0: .* looks compressed"),
        (lambda data: b"", " is cut off"),
    ],
)
def test_a_damaged_shard_is_named(write_tfds, damage, message):
    folder = write_tfds(IDS, {"train": numbered(3, 3)})
    shard = folder / "toy-train.tfrecord-00001-of-00002"
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(DataError, match=shard.name + message):
        list(read_tfds(folder).shuffle())


def test_a_shard_that_changes_raises(write_tfds):
    folder = write_tfds(IDS, {"train": numbered(3)})
    ds = read_tfds(folder)
    assert ids(ds) == [0, 1, 2]
    next(folder.glob("*tfrecord*")).write_bytes(b"")
    with pytest.raises(FileChangedError):
        ids(ds)


@pytest.mark.parametrize(
    ("feature", "example", "message"),
    [
        (tensor("int8"), {"x": [200]}, "200 cannot be held as int8"),
        (tensor("int8"), {}, "does not have it"),
        (tensor("int8"), {"x": [1.0]}, "another kind"),
        (tensor("int8", 2), {"x": [1, 2, 3, 4]}, "do not fit"),
        (tensor("int8", -1, 2), {"x": [1]}, "1 values do not fit"),
        (sequence(tensor("int8"), 2), {"x": [1]}, "should have 2"),
        (tensor("int16", -1, encoding="bytes"), {"x": [b"123"]}, "no whole number"),
        (tensor("int8", 2, encoding="zlib"), {"x": [zlib.compress(bytes(9999))]}, "more than 2"),
        (
            tensor("int8", -1, -1, encoding="bytes"),
            {"x/value": [b"12"], "x/shape": [3, 1]},
            r"\[3, 1\] does not fit",
        ),
        (
            sequence(sequence(tensor("int8"))),
            {"x/ragged_flat_values": [1], "x/ragged_row_lengths_0": [2, -1]},
            "do not add up",
        ),
        (sequence(TEXT), {"x": [b"\xc3", b"\xa9"]}, "not valid UTF-8.*SkipDecoding"),
        (TODAY["image"], {"x": [b"\x89PNG"]}, "no image file"),
    ],
)
def test_a_record_that_does_not_fit_is_named(write_tfds, feature, example, message):
    ds = read_tfds(write_tfds(fields(x=feature), {"train": [[], [example]]}))
    with pytest.raises(DataError, match=f"00001-of-00002, record 0: .*'x'.*{message}"):
        list(ds)


def test_text_that_is_not_utf8_can_be_had_as_bytes(write_tfds):
    folder = write_tfds(fields(x=TEXT), {"train": [[{"x": [b"caf\xe9"]}]]})
    ds = read_tfds(folder, decoders={"x": SkipDecoding()})
    assert (ds.schema["x"], ds[0]["x"]) == (Bytes(), b"caf\xe9")
    assert read_tfds(folder, decoders={"x": lambda b: b.decode("latin-1")})[0]["x"] == "café"


@pytest.mark.parametrize("container", ["array_record", "riegeli", "parquet"])
def test_other_containers_are_named_and_can_be_mocked(write_tfds, container):
    folder = write_tfds(IDS, {"train": numbered(1)}, fileFormat=container)
    with pytest.raises(DataError, match=f"holds '{container}' files"):
        load("toy", "train")
    with mock_data(4):
        assert len(ids(load("toy", "train"))) == len(ids(read_tfds(folder))) == 4


@pytest.mark.parametrize(
    ("root", "more", "message"),
    [
        (fields(x=node("Mesh", "jsonFeature", json="{}")), {}, "'x' is a 'Mesh'"),
        (fields(x=node("Tensor", "tensor")), {}, "features.json is not as TFDS writes it"),
        (fields(x=sequence(tensor("int8", -1))), {}, "several unknown dimensions"),
        (IDS, {"supervisedKeys": {"input": "id", "output": "y"}}, "no column 'y'"),
        (IDS, {"name": "../toy"}, "outside"),
        (IDS, {"name": "/toy"}, "outside"),
    ],
)
def test_metadata_that_cannot_be_used_is_named(write_tfds, root, more, message):
    with pytest.raises(ValueError, match=message):
        read_tfds(
            write_tfds(root, {"train": numbered(1)}, **more),
            as_supervised="y" in message.split("'"),
        )


def test_compose_takes_the_files_of_images_with_their_masks_and_boxes(write_tfds, picture):
    ids, mask = np.arange(32, dtype=np.uint8).reshape(4, 8), io.BytesIO()
    Pillow.fromarray(ids).save(mask, "PNG")
    features = fields(
        image=TODAY["image"],
        mask=node("Image", "image", shape=shape(-1, -1, 1), dtype="uint8"),
        objects=sequence(fields(bbox=node("BBoxFeature", "boundingBox", shape=shape(4)))),
    )
    photos = [picture(50 * row, "JPEG", size=(8, 4)) for row in range(4)]
    photos[3] = photos[3][:-5]
    examples = [
        {"image": [photo], "mask": [mask.getvalue()], "objects/bbox": [0.0, 0.25, 0.5, 0.5] * row}
        for row, photo in enumerate(photos)
    ]
    rows = read_tfds(write_tfds(features, {"train": [examples[:2], examples[2:]]}))
    steps = [Resize((8, 8)), RandomHorizontalFlip(1)]
    boxes = {"boxes": ("objects", "bbox"), "box_format": "REL_YXYX"}
    found = iter(rows.apply(Compose(steps, mask="mask", **boxes)))
    for number, row in zip(range(3), found, strict=False):
        np.testing.assert_allclose(row["image"], np.full((8, 8, 3), 50 * number), atol=1)
        assert np.array_equal(row["mask"][..., 0], ids.repeat(2, 0)[:, ::-1])
        assert row["objects"]["bbox"].tolist() == [[0, 0.5, 0.5, 0.75]] * number
    with pytest.raises(DataError, match=r"00001-of-00002.*cut off"):
        next(found)
