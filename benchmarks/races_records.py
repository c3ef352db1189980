"""LibSVM files read whole, and WebDataset shards read for one epoch.

The files are written to the data folder on first use, before the clock starts.
"""

import io
import json
import tarfile

import numpy as np
from registry import checks, enters

# Rows, stored values in a row, features, and how a value is written.
LIBSVM = {
    "libsvm": (200_000, 50, 100_000, "%.6g"),
    "libsvm-ones": (1_000_000, 14, 123, "1"),
}
SHARDS, BATCH = 8, 256
# Samples in a shard, and the bytes of each one's payload.
WEBDATASET = {"webdataset-small": (10_000, 600), "webdataset-large": (500, 110_000)}


def libsvm_file(data, workload):
    if (path := data / f"{workload}.libsvm").exists():
        return str(path)
    rows, stored, width, style = LIBSVM[workload]
    rng, step = np.random.default_rng(0), width // stored
    with open(draft := path.with_suffix(".draft"), "w") as file:
        for label in rng.choice([-1, 1], rows).tolist():
            indices = (np.arange(stored) * step + rng.integers(1, step + 1, stored)).tolist()
            values = [style % v if "%" in style else style for v in rng.random(stored).tolist()]
            print(label, *map("{}:{}".format, indices, values), file=file)
    return str(draft.rename(path))


def matrix_tally(features, labels):
    return [*features.shape, int(features.indptr[-1]), float(labels.sum())]


@enters("feedline", *LIBSVM)
def _(data, workload):
    from feedline.records import read_libsvm

    path = libsvm_file(data, workload)
    return lambda: matrix_tally(*read_libsvm(path).to_arrays().values())


@enters("scikit-learn", *LIBSVM)
def _(data, workload):
    from sklearn.datasets import load_svmlight_file

    path = libsvm_file(data, workload)
    return lambda: matrix_tally(*load_svmlight_file(path))


@checks(*LIBSVM)
def _(data, workload):
    from sklearn.datasets import load_svmlight_file

    from feedline.records import read_libsvm

    path = libsvm_file(data, workload)
    rows, (features, labels) = read_libsvm(path).to_arrays(), load_svmlight_file(path)
    assert not (rows["features"].to_scipy() != features).nnz
    assert np.array_equal(rows["label"], labels)


def shard_pattern(data, workload):
    """The payloads stay bytes, so that no image codec is part of the race."""
    folder, (samples, size) = data / workload, WEBDATASET[workload]
    if not (folder / "complete").exists():
        folder.mkdir(exist_ok=True)
        rng = np.random.default_rng(0)
        for shard in range(SHARDS):
            with tarfile.open(folder / f"{shard:03}.tar", "w") as tar:
                for number in range(shard * samples, (shard + 1) * samples):
                    fields = {
                        "bin": rng.bytes(rng.integers(size // 2, size * 3 // 2)),
                        "cls": b"%d" % (number % 1000),
                        "json": json.dumps({"id": number, "width": 500, "tags": ["a"]}).encode(),
                    }
                    for field, contents in fields.items():
                        member = tarfile.TarInfo(f"{number:08}.{field}")
                        member.size = len(contents)
                        tar.addfile(member, io.BytesIO(contents))
        (folder / "complete").touch()
    return f"{folder}/{{000..{SHARDS - 1:03}}}.tar"


def sample_tally(batches):
    tally = np.zeros(3, np.int64)
    for payloads, labels, notes in batches:
        tally += sum(map(len, payloads)), np.sum(labels), sum(note["id"] for note in notes)
    return tally.tolist()


@enters("feedline", *WEBDATASET)
def _(data, workload):
    from feedline.records import read_webdataset

    pattern = shard_pattern(data, workload)

    def epoch():
        batches = read_webdataset(pattern).shuffle(seed=0).batch(BATCH)
        return sample_tally((each["bin"], each["cls"], each["json"]) for each in batches)

    return epoch


@enters("webdataset", *WEBDATASET)
def _(data, workload):
    from webdataset import WebDataset

    pattern = shard_pattern(data, workload)

    def epoch():
        samples = WebDataset(pattern, shardshuffle=SHARDS).shuffle(1000).decode()
        return sample_tally(samples.to_tuple("bin", "cls", "json").batched(BATCH))

    return epoch


@checks(*WEBDATASET)
def _(data, workload):
    from webdataset import WebDataset

    from feedline.records import read_webdataset

    pattern = shard_pattern(data, workload)
    theirs = WebDataset(pattern, shardshuffle=False).decode()
    for row, sample in zip(read_webdataset(pattern), theirs, strict=True):
        assert all(value == sample[name] for name, value in row.items())
