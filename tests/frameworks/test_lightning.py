from collections import deque

import numpy as np
import pytest

from feedline.core import from_arrays

lightning = pytest.importorskip("lightning.pytorch")
torch = pytest.importorskip("torch")
loader = pytest.importorskip("feedline.torch").loader

pytestmark = pytest.mark.filterwarnings("ignore")
ROWS, EPOCHS = 18, 3


def table():
    rows = {"id": np.arange(ROWS), "y": np.arange(ROWS, dtype=np.float32)}
    return from_arrays(rows).with_label("y").shuffle(seed=1)


PIPELINES = {
    "table": lambda: table().batch(4),
    "stream": lambda: table().filter(lambda row, label: True).batch(4),
}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(())), []

    def training_step(self, batch, index):
        features, label = batch
        assert features["id"].tolist() == label.tolist()
        self.seen.append(features["id"].tolist())
        return (self.weight - label.mean()).square()

    def validation_step(self, batch, index):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(ds, validate, checkpoint=None, callbacks=()):
    model = Model()
    lightning.Trainer(
        accelerator="cpu",
        max_epochs=EPOCHS,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, loader(ds), loader(ds) if validate else None, ckpt_path=checkpoint)
    return model


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("validate", [False, True])
@pytest.mark.parametrize(
    "when",
    [
        {"every_n_train_steps": 1},
        {"save_on_train_epoch_end": True},
        {"save_on_train_epoch_end": False},
    ],
    ids=["every step", "end of training", "end of validation"],
)
def test_resuming_from_any_checkpoint_equals_the_whole_run(tmp_path, pipeline, validate, when):
    make = PIPELINES[pipeline]
    saver = lightning.callbacks.ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when)
    whole = fit(make(), validate, callbacks=[saver])
    assert whole.seen == [x["id"].tolist() for e in range(EPOCHS) for x, _ in make().iterator(e)]

    checkpoints = {int(path.stem.removeprefix("step=")): path for path in tmp_path.iterdir()}
    assert checkpoints or not validate
    for step, path in sorted(checkpoints.items()):
        resumed = fit(make(), validate, path)
        assert resumed.seen == whole.seen[step:], f"from step {step}"
        assert resumed.weight == whole.weight


class Watcher(lightning.LightningModule):
    """Notes the ids of each step, from any number of loaders."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(())), []

    def training_step(self, batches, index):
        self.seen.append([batch and batch[0]["id"].tolist() for batch in batches])
        return self.weight.square()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def watch(datasets, folder, checkpoint=None, mode="max_size_cycle", **when):
    saver = lightning.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **when)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, callbacks=saver, **quiet)
    loaders = lightning.utilities.CombinedLoader(list(map(loader, datasets)), mode)
    trainer.fit(model := Watcher(), loaders, ckpt_path=checkpoint)
    return model.seen


@pytest.mark.parametrize(
    ("long", "short", "when"),
    [
        ("table", "table", {"every_n_train_steps": 1}),
        ("table", "table", {}),
        ("table", "stream", {"every_n_train_steps": 1}),
        ("stream", "table", {"every_n_train_steps": 1}),
        ("stream", "stream", {"every_n_train_steps": 1}),
        ("table", "stream", {}),
        ("stream", "table", {}),
        ("stream", "stream", {}),
    ],
)
def test_a_short_loader_that_is_cycled_resumes(tmp_path, long, short, when):
    def make():
        return PIPELINES[long](), PIPELINES[short]().take(3)

    whole = watch(make(), tmp_path / "whole", **when)
    assert len(whole) == 5 * EPOCHS
    for path in (tmp_path / "whole").iterdir():
        step = int(path.stem.removeprefix("step="))
        assert watch(make(), tmp_path / "resumed", path) == whole[step:], f"from step {step}"


@pytest.mark.parametrize("mode", ["max_size", "min_size"])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_short_loader_that_is_not_cycled_resumes(tmp_path, mode, pipeline):
    def make():
        return PIPELINES[pipeline](), PIPELINES[pipeline]().take(3)

    whole = watch(make(), tmp_path / "whole", mode=mode, every_n_train_steps=1)
    for step in range(2, 7):
        resumed = watch(make(), tmp_path / "resumed", tmp_path / f"whole/step={step}.ckpt", mode)
        assert resumed == whole[step:], f"from step {step}"


def test_a_batch_that_was_handed_out_is_never_written_to(tmp_path, monkeypatch):
    whole = watch([PIPELINES["stream"]()], tmp_path)
    checkpoint = torch.load(tmp_path / "step=5.ckpt")
    del checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
    torch.save(checkpoint, tmp_path / "without a state.ckpt")

    arrays, from_numpy = [], torch.from_numpy
    monkeypatch.setattr(
        torch, "from_numpy", lambda a: arrays.append((a, a.copy())) or from_numpy(a)
    )
    resumed = watch([PIPELINES["stream"]()], tmp_path, tmp_path / "without a state.ckpt")
    assert resumed == whole[5:]
    assert all(np.array_equal(*pair) for pair in arrays)


def test_a_lightning_that_reads_ahead_in_another_way_is_refused(monkeypatch):
    fetcher = lightning.loops.fetchers._PrefetchDataFetcher
    reset = fetcher.reset

    def reset_with_a_deque(self):
        reset(self)
        self.batches = deque()

    monkeypatch.setattr(fetcher, "reset", reset_with_a_deque)
    assert len(fit(PIPELINES["table"](), validate=False).seen) == 5 * EPOCHS
    with pytest.raises(ImportError, match="reads ahead in a way"):
        fit(PIPELINES["stream"](), validate=False)


def test_predictions_are_in_the_order_of_the_dataset():
    class Echo(Model):
        def predict_step(self, batch):
            return batch[1].tolist()

    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    ds = PIPELINES["stream"]()
    assert trainer.predict(Echo(), loader(ds)) == [label.tolist() for _, label in ds]
