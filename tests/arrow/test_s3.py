"""What ranks fetch from an object store, counted at moto's S3 server on loopback."""

import io
import logging
import socket
import threading

import numpy as np
import pytest

from feedline.core import FileChangedError, read
from feedline.core.files import _failures

pa = pytest.importorskip("pyarrow")
s3fs = pytest.importorskip("s3fs")
moto_server = pytest.importorskip("moto.server")

import pyarrow.feather as feather  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402
from werkzeug.serving import make_server  # noqa: E402

FILES, ROWS, BATCH, LANES = 64, 4000, 100, 8


class Store:
    """Counts the bytes of all replies, and can hang up in the middle of large ones."""

    def __init__(self):
        self._app = moto_server.DomainDispatcherApplication(moto_server.create_backend_app)
        self.replies, self.drops = [], 0

    def __call__(self, environ, start_response):
        body = b"".join(self._app(environ, start_response))
        self.replies.append((environ["PATH_INFO"], len(body)))
        if len(body) > 100_000 and self.drops > 0:
            self.drops -= 1
            yield body[: len(body) // 2]
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        else:
            yield body

    def sent(self):
        """Returns the bytes since the last call."""
        replies, self.replies = self.replies, []
        return sum(size for _, size in replies)

    def put(self, key, write, table, **options):
        write(table, data := io.BytesIO(), **options)
        self.files.pipe(f"data/{key}", data.getvalue())
        return data.tell()

    def read(self, key, **options):
        return read(f"s3://data/{key}", storage_options=self.options, **options)


def table(start, rows=ROWS):
    values = np.random.default_rng(start).random((16, rows))
    return pa.table(
        {"id": np.arange(start, start + rows)} | dict(zip("abcdefghijklmnop", values, strict=True))
    )


@pytest.fixture(scope="module")
def store():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setattr(_failures, "pause", lambda seconds: None)
        server = make_server("127.0.0.1", 0, store := Store(), threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        store.options = {
            "key": "test",
            "secret": "test",
            "endpoint_url": f"http://127.0.0.1:{server.server_port}",
            "client_kwargs": {"region_name": "eu-west-1"},
        }
        store.files = s3fs.S3FileSystem(**store.options, skip_instance_cache=True)
        store.files.mkdir("data")
        store.size = sum(
            store.put(
                f"train/{n:02}.parquet", pq.write_table, table(n * ROWS), use_dictionary=False
            )
            for n in range(FILES)
        )
        yield store
        server.shutdown()


def ids(batches):
    return [i for batch in batches for i in batch["id"].tolist()]


def share(store, ranks, rank, **options):
    rows = store.read("train", **options).shuffle(seed=1, chunks=LANES)
    return rows.shard(ranks, rank).batch(4 * BATCH // ranks)


def test_ranks_fetch_their_share_resume_on_fewer_and_outlast_drops(store, record_property):
    steps = FILES * ROWS // (4 * BATCH)
    before, after, states = [], [], []
    for rank in range(4):
        store.sent()
        store.drops = 2 if rank == 0 else 0
        iterator = iter(share(store, 4, rank))
        before += ids(next(iterator) for _ in range(steps * 9 // 10))
        states.append(iterator.state_dict())
        rest = list(iterator)
        after += ids(rest)
        record_property(f"rank {rank}", fetched := store.sent() / store.size)
        assert 0.25 <= fetched < 0.35 and len(rest) == steps // 10 and not store.drops
    assert sorted(before + after) == list(range(FILES * ROWS))

    resumed = [ids(share(store, 2, rank).iterator(state=states[0])) for rank in range(2)]
    record_property("resume", fetched := store.sent() / store.size)
    assert fetched < 0.2 and sorted(resumed[0] + resumed[1]) == sorted(after)


def test_with_an_index_a_rank_touches_only_its_own_files(store, tmp_path):
    state = iter(share(store, 8, 0, index=tmp_path)).state_dict()
    store.sent()
    rows = share(store, 8, 1, index=tmp_path)
    assert len(rows) == FILES * ROWS // (4 * BATCH) and len(store.replies) < 10
    own = {i // ROWS for i in ids(rows.iterator(state=state))}
    touched = {int(path[-10:-8]) for path, size in store.replies if size and ".parquet" in path}
    assert touched == own and len(own) == FILES // 8


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_only_the_wanted_columns_and_chunks_are_fetched(store, suffix):
    write, option = {"parquet": (pq.write_table, "row_group_size")}.get(
        suffix, (feather.write_feather, "chunksize")
    )
    size = store.put(key := f"one.{suffix}", write, table(0, 50_000), **{option: 10_000})
    store.sent()
    rows = store.read(key)
    assert len(rows) == 50_000 and store.sent() < size / 100
    assert rows[25_000]["id"] == 25_000 and store.sent() < size / 4
    assert ids(rows.select("id", "k").batch(999)) == list(range(50_000))
    assert store.sent() < size / 7
    if suffix == "parquet":
        assert ids(store.read(key, filters=[("id", ">", 49_997)]).batch(9)) == [49_998, 49_999]
        assert store.sent() < size / 4


def test_a_read_goes_on_after_the_library_has_given_up(store, monkeypatch):
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    store.drops = 3
    assert ids(store.read("train/00.parquet").batch(999)) == list(range(ROWS)) and not store.drops


@pytest.mark.parametrize("rows", [ROWS, 10])
def test_a_replaced_file_gives_no_row(store, rows):
    store.put("changing.parquet", pq.write_table, table(0))
    opened = store.read("changing.parquet")
    store.put("changing.parquet", pq.write_table, table(1, rows))
    with pytest.raises(FileChangedError):
        next(iter(opened))
