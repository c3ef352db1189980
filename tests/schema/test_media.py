import numpy as np
import pytest

from feedline.schema import Audio, BBox, ByteText, DataError, EncodedText, Schema


def test_byte_text_is_utf8_plus_one():
    text = ByteText()
    ids = text.decode_example(text.encode_example("Aé"))
    assert (ids.dtype, ids.tolist(), text.vocab_size) == (np.int64, [66, 196, 170], 257)
    assert text.to_text([66, 196, 170, 0, 0]) == "Aé"
    with pytest.raises(DataError, match="padding inside"):
        text.to_text([66, 0, 66])


def test_ids_stay_in_the_vocabulary():
    feature = EncodedText(70_000)
    column = feature.collate([feature.encode_example(ids) for ids in ([69_999], [], [0, 1])])
    assert (column.dtype, column.tolist()) == (np.int64, [[69_999], [], [0, 1]])
    with pytest.raises(DataError, match="id 70000"):
        feature.encode_example([70_000])


@pytest.mark.parametrize("box", [[0.5, 0, 0.4, 1], [0, 0, 1, 1.5], [0, 0, np.nan, 1]])
def test_a_box_has_its_corners_in_order(box):
    assert BBox("XYWH").encode_example([50, 50, 4, 1]).tolist() == [50, 50, 4, 1]
    with pytest.raises(DataError, match="not a box"):
        BBox().encode_example(box)


def test_they_survive_json():
    schema = Schema(
        {"a": Audio(sample_rate=8000), "b": BBox("XYXY"), "c": ByteText(), "d": EncodedText(9)}
    )
    assert Schema.from_json(schema.to_json()) == schema
