"""Listing an object store: moto's S3 server on loopback."""

import io

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import DataError

s3fs = pytest.importorskip("s3fs")
moto_server = pytest.importorskip("moto.server")


@pytest.fixture(scope="module")
def options():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = moto_server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        given = {
            "key": "test",
            "secret": "test",
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "client_kwargs": {"region_name": "eu-west-1"},
        }
        s3fs.S3FileSystem(**given).mkdir("listing")
        yield given
        server.stop()


def put(options, key, value):
    """Writes through a file system of its own, as another program would."""
    np.save(data := io.BytesIO(), [value])
    files = s3fs.S3FileSystem(**options, skip_instance_cache=True)
    files.call_s3("put_object", Bucket="listing", Key=key, Body=data.getvalue())


def test_partitions_are_listed_anew_past_markers_and_leftovers(options):
    for key in ("t/", "t/n=1/", "t/n=1_$folder$", "t/n=1/a.npy", "t/_temporary/0/a.npy"):
        put(options, key, 1)
    assert read("s3://listing/t", storage_options=options).to_arrays()["n"].tolist() == [1]
    put(options, "t/n=2/a.npy", 2)
    for path in ("t", "t/", "t/n=*", "t/**/*.npy"):
        got = read(f"s3://listing/{path}", storage_options=options).to_arrays()
        assert got["data"].tolist() == got["n"].tolist() == [1, 2]
    with pytest.raises(FileNotFoundError):
        read("s3://listing/absent", storage_options=options)


def test_a_delta_table_is_refused(options):
    for key in ("delta/n=1/a.npy", "delta/_delta_log/0.json"):
        put(options, key, 1)
    for path in ("delta", "delta/n=1", "delta/*/*.npy"):
        with pytest.raises(DataError, match="s3://listing/delta is a Delta table"):
            read(f"s3://listing/{path}", storage_options=options)
