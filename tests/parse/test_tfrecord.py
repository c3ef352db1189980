import struct

import numpy as np
import pytest

from feedline.parse import simd
from feedline.parse.tfrecord import ExampleParser, RecordError, crc32c, find_records
from feedline.schema.columns import to_byte_strings

ABC = bytes.fromhex("0300000000000000 b099490e 616263 6e57f121")
KINDS = {"a": "float", "n": "int64", "s": "bytes"}


@pytest.fixture(autouse=True, params=sorted({simd.available()[0], "portable"}))
def kernels(request):
    before = simd.current()
    simd.use(request.param)
    yield
    simd.use(before)


def framed(payload):
    parts = struct.pack("<Q", len(payload)), payload
    masked = (((c := crc32c(part)) >> 15 | c << 17) + 0xA282EAD8 & 0xFFFFFFFF for part in parts)
    return b"".join(part + struct.pack("<I", crc) for part, crc in zip(parts, masked, strict=True))


def message(number, *parts):
    body = b"".join(parts)
    assert len(body) < 128
    return bytes([number << 3 | 2, len(body)]) + body


def entry(key, feature):
    return message(1, message(1, key), message(2, feature))


def parse(*payloads):
    file = b"".join(map(framed, payloads))
    starts, _ = find_records(file)
    return ExampleParser(KINDS).parse([file], np.zeros_like(starts), starts)


def test_crc_agrees_with_its_definition():
    assert crc32c(b"123456789") == 0xE3069283
    data, crc = np.random.default_rng(0).bytes(100), 0xFFFFFFFF
    for size, byte in enumerate(data):
        assert crc32c(data[:size]) == crc ^ 0xFFFFFFFF
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)


def test_records_are_found():
    assert framed(b"abc") == ABC
    assert find_records(ABC + framed(b"") + ABC)[0].tolist() == [0, 19, 35]
    assert find_records(b"")[0].tolist() == []


@pytest.mark.parametrize("kept", range(1, len(ABC)))
def test_a_file_that_ends_early_raises(kept):
    with pytest.raises(RecordError, match="ends inside") as raised:
        find_records(ABC + ABC[:kept])
    assert raised.value.record == 1


def test_every_flipped_bit_is_noticed():
    record = framed(bytes.fromhex("0a0f 0a0d 0a0161 1208 1206 0a04 0000803f"))
    parser, zero = ExampleParser(KINDS), np.zeros(1, np.int64)
    assert parser.parse([record], zero, zero)["a"].data.tolist() == [1.0]
    for bit in range(8 * len(record)):
        changed = bytearray(record)
        changed[bit // 8] ^= 1 << bit % 8
        with pytest.raises(RecordError, match="CRC"):
            parser.parse([changed], zero, zero)


def test_packed_and_unpacked_values_mix():
    floats = message(2, b"\x0d" + struct.pack("<f", 1.5), message(1, struct.pack("<2f", 2, 3)))
    integers = message(3, message(1, b"\x01\xac\x02"), b"\x08" + b"\xff" * 9 + b"\x01")
    strings = message(1, message(1, b"x\0"), message(1))
    found = parse(message(1, entry(b"s", strings), entry(b"n", integers), entry(b"a", floats)))
    assert found["a"].data.tolist() == [1.5, 2, 3]
    assert found["n"].data.tolist() == [1, 300, -1]
    assert to_byte_strings(found["s"].data, found["s"].offsets).tolist() == [b"x\0", b""]


def test_absent_empty_repeated_and_unknown_keys():
    one, two = (entry(b"n", message(3, bytes([8, number]))) for number in (1, 2))
    found = parse(
        b"",
        message(1, entry(b"n", b"")),
        message(1, entry(b"n", message(3)), entry(b"other", b"\xff")),
        message(1, one) + b"\x38\x01" + message(1, two),
        message(1, message(1, message(2, message(3, b"\x08\x07")), message(1, b"n"))),
    )
    assert found["n"].counts.tolist() == [-1, 0, 0, 1, 1]
    assert found["n"].data.tolist() == [2, 7]


@pytest.mark.parametrize(
    ("payload", "problem"),
    [
        (b"abc", "not a tf.train.Example"),
        (message(1, entry(b"a", message(2, message(1, b"123")))), "not a tf.train.Example"),
        (message(1, entry(b"n", message(3, message(1, b"\x80")))), "not a tf.train.Example"),
        (message(1, entry(b"n", message(2))), "'n' holds another kind of values than int64"),
    ],
)
def test_bad_messages_name_their_record(payload, problem):
    with pytest.raises(RecordError, match=problem) as raised:
        parse(b"", payload)
    assert raised.value.record == 1


def test_mangled_messages_raise_or_give_consistent_counts():
    rng = np.random.default_rng(0)
    lists = {b"s": message(1, message(1, b"xy")), b"n": message(3, message(1, b"\x01\x82\x03"))}
    whole = message(1, *(entry(key, feature) for key, feature in lists.items()))
    for _ in range(2000):
        changed = bytearray(whole)
        changed[rng.integers(len(whole))] = rng.integers(256)
        try:
            found = parse(bytes(changed))
        except RecordError:
            continue
        assert max(found["n"].counts[0], 0) == len(found["n"].data)
        assert max(found["s"].counts[0], 0) == len(found["s"].offsets) - 1


@pytest.mark.parametrize("start", [-1, 4, 2**62])
def test_a_start_outside_the_file_raises(start):
    with pytest.raises(RecordError):
        ExampleParser(KINDS).parse([ABC], np.zeros(1, np.int64), np.array([start]))
