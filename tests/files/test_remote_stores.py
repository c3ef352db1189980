"""Reading from fsspec file systems that fail, and compressed streams that follow one another."""

import bz2
import gzip
import io
import lzma
import traceback
import zlib

import pytest
from xopen import xopen

from feedline.core import FileChangedError
from feedline.core.files import Seekable, _failures, find_files

fsspec = pytest.importorskip("fsspec")

SECRET = "SECRET"[::-1]
TEXT = b"".join(b"%d\n" % v for v in range(20_000))


class Flaky(fsspec.AbstractFileSystem):
    """Has one file. Each read first calls what is next in `events`."""

    protocol, cachable = "flaky", False

    def info(self, path, **options):
        return {"name": path, "type": "file", "size": len(TEXT), "etag": Flaky.version}

    def _open(self, path, **options):
        return FlakyFile()


class FlakyFile(io.BufferedIOBase):
    def __init__(self):
        self._data = io.BytesIO(TEXT)
        self.seek, self.tell = self._data.seek, self._data.tell

    def read(self, size):
        if Flaky.events and (instead := Flaky.events.pop(0)()) is not None:
            return instead
        Flaky.sent += len(data := self._data.read(min(size, 1 << 14)))
        return data


def raising(error):
    def event():
        raise error

    return event


def nothing():
    return None


@pytest.fixture
def source(monkeypatch):
    monkeypatch.setattr(_failures, "pause", lambda seconds: None)
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    Flaky.events, Flaky.version, Flaky.sent = [], "1", 0
    (found,) = find_files("flaky://t.csv", [".csv"])
    assert found.compression == "none"
    Flaky.sent = 0
    return found


def contents(source):
    return b"".join(source.pieces(10_000))


@pytest.mark.parametrize("event", [raising(ConnectionResetError()), lambda: b""])
def test_a_read_goes_on_from_the_byte_reached(source, event):
    Flaky.events = [nothing, *[event] * 7, nothing, *[event] * 7]
    assert contents(source) == TEXT and Flaky.sent == len(TEXT)


def test_random_access_is_tried_again_too(source):
    Flaky.events = [raising(TimeoutError())]
    with Seekable(source).open() as file:
        file.seek(-100, io.SEEK_END)
        assert file.read() == TEXT[-100:] and Flaky.sent == 100


def test_a_short_body_raises(source):
    Flaky.events = [nothing, *[lambda: b""] * 8]
    with pytest.raises(ValueError, match=r"t\.csv is cut off: [\d,]+ of 108,890 bytes arrived"):
        contents(source)


@pytest.mark.parametrize("after", [nothing, raising(ConnectionResetError())])
def test_a_file_that_is_replaced_during_a_pass_raises(source, after):
    Flaky.events = [nothing, lambda: setattr(Flaky, "version", "2"), after]
    with pytest.raises(FileChangedError):
        contents(source)


@pytest.mark.parametrize(("kind", "attempts"), [(PermissionError, 1), (OSError, 8)])
def test_the_errors_of_a_file_system_show_no_secret(source, kind, attempts):
    Flaky.events = [raising(kind(f"GET https://me:{SECRET}@host/a b?sig={SECRET} failed"))] * 10
    with pytest.raises(kind, match="https://host/a b failed") as caught:
        contents(source)
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert caught.value.__context__ is None and len(Flaky.events) == 10 - attempts


def zstd(data):
    with xopen(packed := io.BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(data)
    return packed.getvalue()


CODECS = [gzip.compress, bz2.compress, lzma.compress, zlib.compress, zstd]


def unpacked(data):
    return contents(find_files(io.BytesIO(data), [".csv"])[0])


@pytest.mark.parametrize("pack", CODECS)
def test_every_stream_is_read(pack):
    assert unpacked(pack(TEXT) + pack(b"") + pack(TEXT[:5]) + pack(TEXT)) == TEXT + TEXT[:5] + TEXT


@pytest.mark.parametrize("pack", CODECS)
@pytest.mark.parametrize("damage", ["first byte", "second byte", "one byte left", "cut", "zeroed"])
def test_a_damaged_later_stream_raises(pack, damage):
    whole = pack(TEXT)
    later = {
        "first byte": b"!" + whole[1:],
        "second byte": whole[:1] + b"!" + whole[2:],
        "one byte left": whole[:1],
        "cut": whole[:-3],
        "zeroed": bytes(8) + whole[8:],
    }[damage]
    with pytest.raises(ValueError, match="cut off or damaged"):
        unpacked(whole + later)


@pytest.mark.parametrize("zeros", [4, 200_000])
def test_xz_may_be_padded_in_fours(zeros):
    stream = lzma.compress(TEXT) + bytes(zeros)
    assert unpacked(stream * 2) == TEXT * 2
    with pytest.raises(ValueError, match="no valid padding"):
        unpacked(stream + b"\0" + stream)
