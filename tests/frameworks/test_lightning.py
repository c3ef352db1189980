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
