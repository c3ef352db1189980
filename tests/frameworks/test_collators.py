"""The tokenizers and collators of transformers. The tokenizer is built here, from a few words."""

import numpy as np
import pytest

from feedline.core import from_arrays

torch = pytest.importorskip("torch")
tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")
loader = pytest.importorskip("feedline.torch").loader

WORDS = ["[PAD]", "[UNK]", "[MASK]", "the", "cat", "sat", "down"]
TEXTS = ["the cat", "cat", "the cat sat down", "the dog sat", "down"]
IDS = [[3, 4], [4], [3, 4, 5, 6], [3, 1, 5], [6]]


def tokenizer_of(words=WORDS):
    vocabulary = {word: number for number, word in enumerate(words)}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, pad_token="[PAD]", unk_token="[UNK]", mask_token="[MASK]"
    )


def tokenized(tokenizer, **options):
    return from_arrays({"text": TEXTS}).map(lambda row: tokenizer(row["text"], **options))


def padded(rows, value=0):
    return [row + [value] * (max(map(len, rows)) - len(row)) for row in rows]


@pytest.mark.parametrize("elements_of", [iter, loader])
def test_padding(elements_of):
    tokenizer = tokenizer_of()
    ds = tokenized(tokenizer).batch(3, collate_fn=transformers.DataCollatorWithPadding(tokenizer))
    for batch, rows in zip(elements_of(ds), [IDS[:3], IDS[3:]], strict=True):
        assert batch["input_ids"].dtype == torch.int64
        assert batch["input_ids"].tolist() == padded(rows)
        assert batch["attention_mask"].tolist() == padded([[1] * len(row) for row in rows])


def test_language_modelling():
    tokenizer = tokenizer_of()
    collator = transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    (batch,) = tokenized(tokenizer).batch(5, collate_fn=collator)
    assert batch["labels"].tolist() == padded(IDS, -100)


@pytest.mark.parametrize("name", ["DataCollatorForSeq2Seq", "DataCollatorForTokenClassification"])
def test_labels_of_any_length(name):
    collator = getattr(transformers, name)(tokenizer_of())
    (batch,) = from_arrays({"input_ids": IDS, "labels": IDS}).batch(5, collate_fn=collator)
    assert batch["input_ids"].tolist() == padded(IDS)
    assert batch["labels"].tolist() == padded(IDS, -100)


def test_the_default_collator_keeps_classes_whole():
    ds = from_arrays({"x": np.eye(2, dtype=np.float32), "label": [1, 0]})
    (batch,) = ds.batch(2, collate_fn=transformers.default_data_collator)
    assert (batch["labels"].dtype, batch["labels"].tolist()) == (torch.int64, [1, 0])
    assert batch["x"].tolist() == [[1, 0], [0, 1]]


def test_a_cache_is_rebuilt_for_another_vocabulary_but_not_for_a_call(tmp_path):
    def stored(tokenizer):
        ds = tokenized(tokenizer, truncation=True, max_length=3).cache(tmp_path)
        return ds.to_arrays()["input_ids"].tolist(), list(tmp_path.glob("data-*"))

    tokenizer = tokenizer_of()
    first = stored(tokenizer)
    assert first[0] == [row[:3] for row in IDS]
    assert stored(tokenizer) == stored(tokenizer_of()) == first
    tokenizer(TEXTS, padding="max_length", max_length=9)
    assert stored(tokenizer) == first
    assert stored(tokenizer_of([*WORDS, "dog"]))[0][3] == [3, 7, 5]
