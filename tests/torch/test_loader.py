import contextlib
import multiprocessing
import pickle
from itertools import islice

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, UserCodeError, from_arrays
from feedline.schema import Ragged, SparseRows

torch = pytest.importorskip("torch")
loader = pytest.importorskip("feedline.torch").loader


def numbers(count=50):
    return from_arrays({"id": np.arange(count)})


def ids(batches):
    return [batch["id"].tolist() for batch in batches]


@pytest.fixture
def as_rank(monkeypatch):
    def become(ranks, rank):
        monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.distributed, "get_world_size", lambda: ranks)
        monkeypatch.setattr(torch.distributed, "get_rank", lambda: rank)

    return become


def test_tensors_share_the_memory_of_the_arrays(monkeypatch):
    arrays, from_numpy = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda a: arrays.append(a) or from_numpy(a))
    batch = next(iter(loader(numbers().batch(8))))
    assert batch["id"].data_ptr() == arrays[0].ctypes.data


def test_every_kind_of_column():
    columns = {
        "flag": np.array([True, False]),
        "small": np.array([1, 2], np.uint16),
        "text": ["a", "b"],
        "at": np.array(["2020", "2021"], "M8[s]"),
        "nested": {"x": np.ones((2, 3), np.float16)},
        "tokens": Ragged.from_rows([[1], [2, 3]]),
        "images": Ragged.from_rows([np.ones((1, 2)), np.ones((3, 1))]),
        "sparse": SparseRows([5.0], [2], [0, 0, 1], 3),
        "y": np.array([0.5, 1.5]),
    }
    ds = from_arrays(columns).with_label("y")
    ((batch, label),) = loader(ds.batch(2))
    assert (batch["flag"].dtype, batch["small"].dtype) == (torch.bool, torch.uint16)
    assert (batch["nested"]["x"].dtype, label.dtype) == (torch.float16, torch.float64)
    assert (batch["text"].tolist(), batch["at"].dtype.kind) == (["a", "b"], "M")
    assert batch["tokens"].to_padded_tensor(0).tolist() == [[1, 0], [2, 3]]
    assert [image.shape for image in batch["images"]] == [(1, 2), (3, 1)]
    assert batch["sparse"].to_dense().tolist() == [[0, 0, 0], [0, 0, 5]]
    row, label = list(loader(ds))[1]
    assert (row["sparse"].to_dense().tolist(), label.shape) == ([0, 0, 5], ())


def test_it_has_the_interface_of_the_plain_loader():
    ds = numbers().shuffle(seed=1).batch(8)
    plain, tensors, resumed = ds.loader(), loader(ds), loader(ds)
    assert len(tensors) == 7
    assert ids(tensors) == ids(plain)
    next(iter(tensors))  # a peek
    batches = iter(tensors)
    begun = ids([next(batches), next(batches)])
    resumed.load_state_dict(tensors.state_dict())
    assert resumed.epoch == 1
    assert begun + ids(resumed) == ids(plain)
    assert resumed.stats().rows == 34
    resumed.set_epoch(5)
    assert ids(resumed) == ids(ds.iterator(epoch=5))


def test_another_device():
    assert next(iter(loader(numbers().batch(8), "meta")))["id"].is_meta


@pytest.mark.parametrize(
    "later",
    [
        lambda ds: ds.batch(4),
        lambda ds: ds.batch(4, drop_remainder=True).prefetch(),
        lambda ds: ds.batch(4).map(lambda batch: batch).repeat(2).take(7),
        lambda ds: ds.batch(4).random_map(lambda b, rng: {"id": b["id"] + rng.integers(99)}),
        lambda ds: ds.padded_batch(4, pad_remainder=True),
        lambda ds: ds.batch(4).concat(ds.batch(5)).shuffle(buffer_size=4),
        lambda ds: ds.batch(2, True).batch(2),
        lambda ds: ds,
    ],
)
@pytest.mark.parametrize("earlier", [lambda ds: ds, lambda ds: ds.filter(lambda row: True)])
def test_it_shards_as_if_just_before_batch(as_rank, earlier, later):
    rows = earlier(numbers().shuffle(seed=1))
    for rank in range(3):
        made_before_the_group = loader(later(rows))
        as_rank(3, rank)
        assert ids(made_before_the_group) == ids(later(rows.shard(3, rank)).loader())


def test_it_shards_once_only(as_rank):
    as_rank(2, 1)
    assert ids(loader(numbers(6).shard(2, 1).batch(9))) == [[1, 3, 5]]
    assert ids(loader(loader(numbers(6).batch(9)).dataset)) == [[1, 3, 5]]
    assert ids(loader(numbers(3).shard(1, 0).batch(9))) == [[0, 1, 2]]


def test_what_cannot_be_sharded_evenly_raises(as_rank):
    as_rank(2, 0)
    for ds in (numbers().batch(4).filter(lambda batch: True), numbers().batch(4).cache()):
        with pytest.raises(PipelineError, match=r"Call shard\(2, rank\) yourself"):
            len(loader(ds))


class Wrapper(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(numbers().batch(8))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_dataloader_workers_raise():
    assert len(list(torch.utils.data.DataLoader(Wrapper(), None))) == 7
    workers = torch.utils.data.DataLoader(
        Wrapper(), None, num_workers=2, multiprocessing_context="fork"
    )
    batches = iter(workers)
    with pytest.raises(Exception, match=r"Use feedline\.torch\.loader"):
        next(batches)
    batches._shutdown_workers()


@pytest.fixture
def cuda_calls(monkeypatch):
    """A stand-in for CUDA that notes each call with the first id of its batch."""
    calls, current = [], ["main"]

    class Stream:
        def __init__(self, device=None, name="side"):
            self.name = name

        def record_event(self):
            return self.name, calls[-1][1]

        def wait_event(self, event):
            calls.append((f"{self.name} waits for {event[0]}", event[1]))

    @contextlib.contextmanager
    def on(stream):
        current.append(stream.name)
        yield
        current.pop()

    def note(tensor, call):
        calls.append((call, int(tensor[0])))
        return tensor.clone()

    def to(tensor, device, non_blocking=False):
        assert (device, non_blocking, calls[-1][0]) == (torch.device("cuda:1"), True, "pin")
        return note(tensor, f"copy on {current[-1]}")

    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", on)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: Stream(name=current[-1]))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: note(tensor, "pin"))
    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda t, s: note(t, f"used on {s.name}"))
    return calls


def test_cuda_copies_one_batch_ahead_on_a_side_stream(cuda_calls):
    next(iter(loader(numbers().batch(8), "cuda:1")))
    assert cuda_calls == [
        *[("pin", 0), ("copy on side", 0), ("pin", 8), ("copy on side", 8)],
        *[("main waits for side", 0), ("used on main", 0)],
    ]


def test_the_state_leaves_out_the_batch_that_was_copied_ahead(cuda_calls):
    ds = numbers().shuffle().batch(8)
    plain, on_gpu = ds.loader(), loader(ds, "cuda:1")
    for _ in range(2):
        for expected, batch in zip(plain, on_gpu, strict=True):
            assert ids([batch]) == ids([expected])
            assert on_gpu.state_dict() == plain.state_dict()


def test_an_error_waits_behind_the_batch_that_was_copied(cuda_calls):
    def rows():
        yield from ({"id": i} for i in range(16))
        raise OSError("broken")

    received = []
    with pytest.raises(UserCodeError, match="broken"):
        for batch in loader(GeneratorDataset(rows).batch(8), "cuda:1"):
            received += batch["id"].tolist()
    assert received == list(range(16))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_real_gpu():
    ds = numbers(10_000).shuffle().batch(64)
    batches = list(loader(ds, "cuda"))
    assert all(batch["id"].is_cuda for batch in batches)
    assert ids(batches) == ids(ds.loader())


def test_a_dataloader_cannot_freeze_the_epoch():
    rows = from_arrays({"v": np.arange(6)})
    assert [b["v"].tolist() for b in torch.utils.data.DataLoader(rows, 4)] == [[0, 1, 2, 3], [4, 5]]
    with pytest.raises(Exception, match=r"Use feedline\.torch\.loader"):
        list(torch.utils.data.DataLoader(rows.shuffle(), 4))


@pytest.mark.parametrize("rows", [numbers(), numbers().filter(bool)], ids=["table", "stream"])
def test_a_loader_in_use_can_be_pickled(rows):
    ds = rows.shuffle(seed=1, buffer_size=9).batch(8)
    batches = loader(ds)
    batches.sampler.set_epoch(3)
    peek = iter(batches)
    next(peek)
    batches.state_dict()
    assert ids(pickle.loads(pickle.dumps(batches))) == ids(ds.iterator(3))


def test_lists_of_equal_lengths_can_be_combined():
    lists = {"a": [[1], [2, 3]], "b": {"c": [[4], [5, 6]]}, "d": [[7, 8], [9]]}
    (batch,) = loader(from_arrays(lists).batch(2))
    assert (batch["a"] * batch["b"]["c"]).values().tolist() == [4, 10, 18]
    assert batch["d"].offsets().tolist() == [0, 2, 3]


@pytest.mark.parametrize("later", [lambda ds: ds, lambda ds: ds.batch(4).repeat(2).take(7)])
def test_it_knows_how_much_is_left_on_another_number_of_ranks(as_rank, later):
    ds = later(numbers().shuffle(seed=1))
    first = loader(ds)
    first.seek(3)
    assert (first.remaining(), ids(first)) == (len(first) - 3, ids(ds.iterator(0))[3:])
    first = loader(numbers().batch(4))
    assert len(list(islice(first, 5))) == 5
    state = first.state_dict()
    as_rank(3, 1)
    resumed = loader(numbers().batch(4))
    resumed.load_state_dict(state)
    assert resumed.remaining() == 3 == len(list(resumed))
