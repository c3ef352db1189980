import json

import numpy as np
import pytest

from feedline.core import PipelineError, from_arrays, from_source
from feedline.schema import Tensor

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
adapter = pytest.importorskip("feedline.torch.transformers")

pytestmark = pytest.mark.filterwarnings("ignore", "error:could not check")
SIZES = {"vocab_size": 64, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
RNG = np.random.default_rng(0)
DOCUMENTS = [[n, *RNG.integers(64, size=RNG.integers(2, 12)).tolist()] for n in range(21)]
"""The first token of each is its number."""


def llama(**options):
    torch.manual_seed(0)
    options = {"intermediate_size": 16, "initializer_range": 0.5} | SIZES | options
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**options))


def gpt2(**options):
    config = transformers.GPT2Config(**SIZES, initializer_range=0.5, **options)
    return transformers.GPT2LMHeadModel(config)


def loss_one_by_one(model, documents, prompt=1):
    """The mean over all tokens after the prompts."""
    total = 0
    for tokens in map(torch.tensor, documents):
        logits = model(tokens[None]).logits[0, prompt - 1 : -1]
        total += torch.nn.functional.cross_entropy(logits, tokens[prompt:], reduction="sum")
    return total / sum(len(tokens) - prompt for tokens in documents)


@pytest.mark.parametrize("make", [llama, gpt2])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("masked_by", [None, "labels", "loss_mask"])
def test_the_loss_of_packs_is_that_of_their_documents(make, attention, masked_by):
    model = make(attn_implementation=attention).eval()
    columns = {
        "input_ids": [np.array(tokens, np.uint16) for tokens in DOCUMENTS],
        "labels": [[-100, -100, *tokens[2:]] for tokens in DOCUMENTS],
        "loss_mask": [np.arange(len(tokens)) >= 2 for tokens in DOCUMENTS],
    }
    names = ["input_ids", masked_by] if masked_by else ["input_ids"]
    (batch,) = from_arrays(columns).pack(names, 32, strategy="best_fit").batch(99)
    packed = model(**adapter.padding_free(batch)).loss
    alone = loss_one_by_one(model, DOCUMENTS, 2 if masked_by else 1)
    torch.testing.assert_close(packed, alone)
    weights = model.get_input_embeddings().weight
    gradients = [torch.autograd.grad(loss, weights) for loss in (packed, alone)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_the_fields_are_those_of_transformers_own_collator():
    rows = from_arrays({"input_ids": [[1, 2, 3], [0, 0, 4], [0]]})
    (batch,) = rows.pack("input_ids", 4).batch(2)
    collator = transformers.DataCollatorWithFlattening(
        return_flash_attn_kwargs=True, return_seq_idx=True
    )
    expected = collator([{"input_ids": tokens} for tokens in ([1, 2, 3], [0], [0, 4], [0])])
    fields = adapter.padding_free(batch)
    assert fields.pop("use_cache") is False
    torch.testing.assert_close(fields, dict(expected))
    assert type(fields["max_length_q"]) is int


class Watching(adapter.Trainer):
    """Notes the documents of each batch."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.seen = []

    def training_step(self, model, inputs, *args):
        self.seen.append(inputs["input_ids"][:, 0].tolist())
        return super().training_step(model, inputs, *args)


def trainer_of(folder, dataset=None, model=None, metrics=None, **options):
    options = {"gradient_accumulation_steps": 2, "num_train_epochs": 2, "save_steps": 1} | options
    arguments = transformers.TrainingArguments(
        folder, use_cpu=True, report_to=[], disable_tqdm=True, learning_rate=1e-2, **options
    )
    model = model or llama(attention_dropout=0.2)
    return Watching(model, arguments, train_dataset=dataset, compute_metrics=metrics)


def documents():
    return from_arrays({"input_ids": DOCUMENTS, "labels": DOCUMENTS, "unused": ["text"] * 21})


def padded(rows, size):
    return rows.padded_batch(size, padding_values={"labels": -100})


def weights(trainer):
    return torch.cat([weight.flatten() for weight in trainer.model.parameters()]).tolist()


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda rows: padded(rows.shuffle(seed=1), 5), {}),
        (lambda rows: rows.pack("input_ids", 32).shuffle(seed=1).batch(1), {"max_steps": 5}),
        (lambda rows: padded(rows.shuffle(seed=1).filter(bool), 5), {"max_steps": 7}),
        (lambda rows: padded(rows.shuffle(seed=1).repeat(), 5), {"max_steps": 3}),
    ],
    ids=["table", "packs", "stream", "endless"],
)
def test_a_run_resumed_from_any_step_ends_on_the_same_weights(tmp_path, make, options):
    whole = trainer_of(tmp_path, make(documents()), **options)
    whole.train()
    assert whole.seen[:5] == [b["input_ids"][:, 0].tolist() for b in make(documents()).take(5)]
    for step in range(1, whole.state.global_step + 1):
        resumed = trainer_of(tmp_path / "resumed", make(documents()), save_steps=99, **options)
        resumed.train(str(tmp_path / f"checkpoint-{step}"))
        assert resumed.seen == whole.seen[len(whole.seen) - len(resumed.seen) :], (
            f"from step {step}"
        )
        assert resumed.state.global_step == whole.state.global_step
        assert weights(resumed) == weights(whole), f"from step {step}"


@pytest.mark.parametrize("event", ["on_step_begin", "on_pre_optimizer_step", "on_step_end"])
def test_a_checkpoint_on_a_signal_holds_only_the_batches_that_the_weights_have_seen(
    tmp_path, event
):
    def make():
        return padded(documents().shuffle(seed=1), 5)

    def signal_arrives(args, state, control, **options):
        callback.jit_manager.is_checkpoint_requested = state.global_step == 1
        return type(callback).__dict__[event](callback, args, state, control, **options)

    stopped = trainer_of(tmp_path, make(), enable_jit_checkpoint=True, save_strategy="no")
    (callback,) = (c for c in stopped.callback_handler.callbacks if hasattr(c, "jit_manager"))
    setattr(callback, event, signal_arrives)
    stopped.train()
    resumed = trainer_of(tmp_path, make(), save_strategy="no")
    resumed.train(resume_from_checkpoint=True)
    whole = [b["input_ids"][:, 0].tolist() for epoch in (0, 1) for b in make().iterator(epoch)]
    assert resumed.seen == whole[2:]


def test_an_endless_stream_goes_on_with_less_accumulation(tmp_path):
    batches = padded(documents().shuffle(seed=1).repeat(), 2)
    first = trainer_of(tmp_path, batches, max_steps=2, gradient_accumulation_steps=4)
    first.train()
    second = trainer_of(tmp_path, batches, max_steps=11, gradient_accumulation_steps=1)
    second.train(resume_from_checkpoint=True)
    assert first.seen + second.seen == [b["input_ids"][:, 0].tolist() for b in batches.take(17)]


def test_a_checkpoint_that_was_cut_off_is_passed_over(tmp_path):
    def steps_after_resuming():
        trainer = trainer_of(tmp_path, padded(documents(), 5), max_steps=2, save_strategy="no")
        trainer.train(resume_from_checkpoint=True)
        return len(trainer.seen) // 2

    with pytest.raises(ValueError, match="no checkpoint"):
        steps_after_resuming()
    trainer_of(tmp_path, padded(documents(), 5), max_steps=2).train()
    (tmp_path / "checkpoint-2/rng_state_1.pth").write_bytes(b"PK")
    assert steps_after_resuming() == 1
    (tmp_path / "checkpoint-1/trainer_state.json").write_text("{")
    assert steps_after_resuming() == 2


def test_samples_are_rows_or_packs(tmp_path):
    packs = documents().pack("input_ids", 32)
    trainer = trainer_of(tmp_path, packs.batch(3), save_strategy="no")
    metrics = trainer.train().metrics | trainer.evaluate(packs.batch(3))
    for name, samples in ("train", 2 * len(packs)), ("eval", len(packs)):
        found = metrics[f"{name}_samples_per_second"] * metrics[f"{name}_runtime"]
        assert found == pytest.approx(samples, rel=0.1)


def test_a_model_that_mixes_packed_documents_is_refused(tmp_path):
    config = transformers.BloomConfig(vocab_size=64, hidden_size=16, n_head=2)
    trainer = trainer_of(tmp_path, model=transformers.BloomForCausalLM(config))
    packs = documents().pack(["input_ids", "labels"], 32, padding_values={"labels": -100})
    with pytest.raises(PipelineError, match="BloomForCausalLM lets the documents"):
        trainer.evaluate(packs.batch(2))
    assert trainer.evaluate(packs.drop("segment_ids").batch(2))["eval_loss"] > 0


@pytest.mark.parametrize("columns", [["labels"], ["loss_mask"], ["labels", "loss_mask"]])
def test_prompts_and_padding_of_padded_batches_are_not_in_the_loss(tmp_path, columns):
    masks = [np.arange(len(tokens)) >= 2 for tokens in DOCUMENTS]
    rows = from_arrays({"input_ids": DOCUMENTS, "labels": DOCUMENTS, "loss_mask": masks})
    batches = rows.select(["input_ids", *columns]).batch_by_length(
        "input_ids", 64, mask="attention_mask"
    )
    expected = loss_one_by_one(llama(), DOCUMENTS, 2 if "loss_mask" in columns else 1).item()
    found = trainer_of(tmp_path, model=llama()).evaluate(batches)["eval_loss"]
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["_run_epoch", "_init_training_state", "_save_checkpoint"])
def test_a_transformers_without_a_method_that_is_overridden_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.delattr(transformers.Trainer, name)
    with pytest.raises(ImportError, match=f"has no method {name}"):
        trainer_of(tmp_path)


def test_a_transformers_whose_loop_has_other_parameters_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.Trainer, "_run_epoch", lambda self, epoch, steps: None)
    with pytest.raises(ImportError, match="steps_in_epoch"):
        trainer_of(tmp_path)


class Numbered:
    def __init__(self):
        self.read = []

    schema = {"input_ids": Tensor((3,), np.int32), "labels": Tensor((3,), np.int32)}  # noqa: RUF012

    def __len__(self):
        return 64

    def gather(self, indices, columns):
        self.read += indices.tolist()
        return dict.fromkeys(self.schema, np.repeat(indices[:, None], 3, axis=1).astype(np.int32))


@pytest.mark.parametrize("has_state", [True, False])
def test_a_resumed_run_reads_no_skipped_batch(tmp_path, has_state):
    trainer_of(tmp_path, from_source(Numbered()).batch(8), num_train_epochs=1).train()
    if not has_state:
        state = json.loads((path := tmp_path / "checkpoint-3/trainer_state.json").read_text())
        del state["stateful_callbacks"]["feedline"]
        path.write_text(json.dumps(state))
    batches = from_source(source := Numbered()).batch(8)
    batches.loader().state_dict()
    sampled, source.read = source.read, []  # A state knows its data by a few rows.
    resumed = trainer_of(tmp_path, batches, num_train_epochs=1)
    (tmp_path / "checkpoint-4/trainer_state.json").unlink()  # As after a kill while it was saved.
    resumed.train(resume_from_checkpoint=True)
    assert sorted(set(source.read) - set(sampled)) == sorted(set(range(48, 64)) - set(sampled))
    assert resumed.seen == [list(range(48, 56)), list(range(56, 64))]


def evaluate(folder):
    """Return the loss of padded and of packed documents, and what a classifier makes of rows."""
    trainer = trainer_of(folder, model=llama())
    packs = documents().pack("input_ids", 32, strategy="best_fit").batch(2)
    losses = [trainer.evaluate(ds)["eval_loss"] for ds in (padded(documents(), 5), packs)]

    def metrics(found):
        return {"rows": len(found.label_ids), "losses": len(found.losses)}

    torch.manual_seed(0)
    config = transformers.BertConfig(**SIZES, intermediate_size=16, num_labels=21)
    model = transformers.BertForSequenceClassification(config)
    trainer = trainer_of(folder, model=model, metrics=metrics, include_for_metrics=["loss"])
    rows = from_arrays({"input_ids": [d[:3] for d in DOCUMENTS], "y": np.arange(21, dtype="i2")})
    logits, labels, found = trainer.predict(rows.with_label("y").batch(5))
    assert (found["test_rows"], found["test_losses"]) == (21, 21)
    loss = torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(labels))
    assert found["test_loss"] == pytest.approx(loss.item())
    return losses, labels.tolist()


def check_evaluation(losses, labels):
    assert losses == pytest.approx([loss_one_by_one(llama(), DOCUMENTS).item()] * 2, rel=1e-5)
    assert labels == list(range(21))


def test_evaluation_counts_each_token_or_row_once(tmp_path):
    check_evaluation(*evaluate(tmp_path))


def train(folder, checkpoint=None, size=2):
    trainer = trainer_of(folder, padded(documents().shuffle(seed=1), size))
    trainer.train(checkpoint and str(checkpoint))
    assert trainer.state.global_step == trainer.state.max_steps
    return trainer.seen, weights(trainer)


def train_and_evaluate(folder):
    runs = {"whole": train(folder / "whole")}
    for step in (1, 3):
        torch.distributed.barrier()
        runs[f"from {step}"] = train(folder / "resumed", folder / f"whole/checkpoint-{step}")
    runs["from one"] = train(folder / "resumed", folder / "one/checkpoint-2")
    return runs, evaluate(folder)


@pytest.mark.timeout(300)
def test_two_ranks_resume_and_evaluate(on_two_ranks, tmp_path):
    alone, _ = train(tmp_path / "one")
    (first, evaluation), (second, _) = on_two_ranks(train_and_evaluate, tmp_path)
    check_evaluation(*evaluation)
    for step in (1, 3):  # in the middle of an epoch, and at its end
        assert first[f"from {step}"] == [first["whole"][0][2 * step :], first["whole"][1]]

    def rows(*runs):
        return sorted(row for run in runs for batch in run for row in batch)

    twice = sorted(list(range(21)) * 2)
    assert rows(first["whole"][0], second["whole"][0]) == twice
    assert rows(alone[:4], first["from one"][0], second["from one"][0]) == twice
    on_one, _ = train(tmp_path / "again", tmp_path / "whole/checkpoint-1", size=3)
    assert rows(first["whole"][0][:2], second["whole"][0][:2], on_one) == twice
    # A checkpoint of an epoch whose batches have changed on the way.
    assert train(tmp_path / "last", tmp_path / "again/checkpoint-2", size=3)[0] == on_one[2:]


def test_what_a_model_cannot_take_is_refused(tmp_path):
    with pytest.raises(PipelineError, match="End it with batch"):
        trainer_of(tmp_path, documents()).train()
    with pytest.raises(PipelineError, match="'input_ids' differ in length"):
        trainer_of(tmp_path, documents().batch(2)).train()
    arguments = trainer_of(tmp_path).args
    with pytest.raises(PipelineError, match="collate_fn"):
        adapter.Trainer(llama(), arguments, list, padded(documents(), 2)).train()
