import hashlib
import io
import json
import struct
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from feedline.catalog import Download, _registry
from feedline.parse.tfrecord import crc32c


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_registry, "_registered", {})


class Server(ThreadingHTTPServer):
    """Serves `files` on loopback. The first `broken` replies end early."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.broken = {}, [], 0

    def offer(self, name, data, **options):
        self.files[f"/{name}"] = data
        url = f"http://127.0.0.1:{self.server_port}/{name}"
        return Download(url, **{"sha256": hashlib.sha256(data).hexdigest()} | options)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (data := self.server.files.get(self.path)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.server.broken -= 1
        return self.wfile.write(data if self.server.broken < 0 else data[:-1])

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=[0.005], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(scope="session")
def tar_of():
    def pack(files, mode="w"):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode=mode) as tar:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                if isinstance(data, str):
                    member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        return archive.getvalue()

    return pack


@pytest.fixture(scope="session")
def picture():
    def make(shade, format="PNG", mode="RGB", size=(5, 4)):
        file = io.BytesIO()
        Image.new("RGB", size, (shade,) * 3).convert(mode).save(file, format)
        return file.getvalue()

    return make


def varints(*numbers):
    out = bytearray()
    for number in (n % 2**64 for n in numbers):
        out += bytes(
            (number >> shift) & 127 | 128 for shift in range(0, number.bit_length() or 1, 7)
        )
        out[-1] &= 127
    return bytes(out)


def delimited(number, body):
    return varints(8 * number + 2, len(body)) + body


def tfrecord(example):
    """A record of `{key: list}`. An empty list is a Feature with no kind."""
    entries = b""
    for key, values in example.items():
        kind = next(map(type, values), None)
        feature = {
            None: lambda _: b"",
            bytes: lambda items: delimited(1, b"".join(delimited(1, item) for item in items)),
            float: lambda items: delimited(2, delimited(1, np.float32(items).tobytes())),
            int: lambda items: delimited(3, delimited(1, varints(*items))),
        }[kind](values)
        entries += delimited(1, delimited(1, key.encode()) + delimited(2, feature))
    payload, record = delimited(1, entries), b""
    for part in (struct.pack("<Q", len(payload)), payload):
        high, low = divmod(crc32c(part), 2**15)
        record += part + struct.pack("<I", (low * 2**17 + high + 0xA282EAD8) % 2**32)
    return record


@pytest.fixture
def write_tfds(tmp_path):
    """Writes a folder from a features.json tree and, by split, the examples of each shard."""

    def write(features, splits, place="toy/1.0.0", **more):
        folder, name = tmp_path / "data" / place, place.split("/")[0]
        folder.mkdir(parents=True)
        for split, shards in splits.items():
            for number, examples in enumerate(shards):
                file = folder / f"{name}-{split}.tfrecord-{number:05}-of-{len(shards):05}"
                file.write_bytes(b"".join(map(tfrecord, examples)))
        listed = [{"name": n, "shardLengths": [str(len(x)) for x in s]} for n, s in splits.items()]
        about = {"name": name, "version": folder.name, "splits": listed} | more
        (folder / "dataset_info.json").write_text(json.dumps(about))
        (folder / "features.json").write_text(json.dumps(features))
        return folder

    return write
