import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, from_arrays

keras = pytest.importorskip("keras")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

ROWS = 22
IDS = np.arange(ROWS)


class Sightings(keras.metrics.Metric):
    """Notes the step at which each row was last seen, and how often, from inside the model."""

    def __init__(self):
        super().__init__()
        self.counts = self.add_variable((ROWS,), "zeros")
        self.steps = self.add_variable((ROWS,), "zeros")
        self.step = self.add_variable((), "zeros")

    def update_state(self, labels, predictions, sample_weight=None):
        found = keras.ops.sum(keras.ops.one_hot(keras.ops.ravel(labels), ROWS), axis=0)
        self.counts.assign_add(found)
        self.steps.assign_add(found * self.step)
        self.step.assign_add(1.0)

    def result(self):
        copies = {"counts": self.counts + 0, "steps": self.steps + 0}
        return {f"{name}{i}": values[i] for name, values in copies.items() for i in IDS}


def model(**options):
    inputs = {"x": keras.Input((1,), name="x")}
    made = keras.Model(inputs, keras.layers.Dense(1)(inputs["x"]))
    made.compile(keras.optimizers.SGD(1e-4), "mse", metrics=[Sightings()], **options)
    return made


def by_epoch(history, name):
    return np.array([history.history[f"{name}{i}"] for i in IDS]).T


def table():
    return from_arrays({"x": IDS[:, None].astype(np.float32), "y": IDS}).with_label("y")


@pytest.mark.parametrize("steps_per_execution", [1, 4])
def test_each_epoch_sees_every_row_in_the_order_of_the_dataset(steps_per_execution):
    ds = table().shuffle(seed=1).batch(4)
    history = model(steps_per_execution=steps_per_execution).fit(
        ds.to_keras(), epochs=3, validation_data=table().batch(5).to_keras(), verbose=0
    )
    assert (by_epoch(history, "counts") == 1).all()
    assert (by_epoch(history, "val_counts") == 1).all()
    for epoch, steps in enumerate(by_epoch(history, "steps")):
        order = np.concatenate([labels for _, labels in ds.iterator(epoch)])
        assert steps.tolist() == (np.argsort(order) // 4).tolist()


def test_a_one_pass_generator_too():
    rows = ({"x": np.float32([i]), "y": i} for i in range(ROWS))
    ds = GeneratorDataset(rows).with_label("y").batch(4)
    assert (by_epoch(model().fit(ds.to_keras(), epochs=3, verbose=0), "counts") == 1).all()


@pytest.mark.filterwarnings("ignore:.*infinite PyDataset")
@pytest.mark.parametrize("repeats", [1, None])
def test_short_epochs_go_on_where_the_last_one_paused(repeats):
    ds = table().shuffle().batch(4).repeat(repeats)
    history = model().fit(ds.to_keras(), epochs=4, steps_per_epoch=3, verbose=0)
    assert (by_epoch(history, "counts").reshape(2, 2, ROWS).sum(axis=1) == 1).all()


def test_predictions_are_in_order():
    made, batches = model(), table().batch(4).to_keras()
    assert batches[1][1].tolist() == [4, 5, 6, 7]
    expected = made.predict(table().to_arrays()[0], verbose=0)
    np.testing.assert_allclose(made.predict(batches, verbose=0), expected, rtol=1e-6)


def test_epochs_of_changing_length_raise():
    ds = table().random_map(lambda x, y, rng: (x, y * rng.integers(2))).filter(lambda x, y: y > 0)
    # TensorFlow wraps the errors of its input in one of its own.
    kind = Exception if keras.backend.backend() == "tensorflow" else PipelineError
    with pytest.raises(kind, match="equally many batches"):
        model().fit(ds.batch(1).to_keras(), epochs=9, verbose=0)


def test_rows_must_be_batched():
    with pytest.raises(PipelineError, match=r"batch\(\) before"):
        table().to_keras()


@pytest.mark.parametrize(
    "batched",
    [
        lambda rows: rows.with_label("y").padded_batch(4),
        lambda rows: rows.map(np.negative, "x").with_label("y").padded_batch(4),
        lambda rows: rows.padded_batch(4).map(lambda b: ({"x": b["x"]}, b["y"])),
    ],
    ids=["typed", "mapped rows", "mapped batches"],
)
def test_later_batches_may_be_longer_than_the_first(batched):
    lengths = np.repeat([3, 5], [16, 6])
    rows = from_arrays({"x": [np.ones(n, np.float32) for n in lengths], "y": IDS})
    inputs = {"x": keras.Input((None,), name="x")}
    total = keras.ops.abs(keras.ops.sum(inputs["x"], axis=1, keepdims=True))
    made, batches = keras.Model(inputs, total), batched(rows).to_keras()
    assert made.predict(batches, verbose=0)[:, 0].tolist() == lengths.tolist()
    assert isinstance(batches[0][0]["x"], np.ndarray)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="only it fixes the shapes")
def test_a_keras_that_finds_the_shapes_in_another_way_fails(monkeypatch):
    monkeypatch.setattr("feedline.core._internal.compat.keras.is_asked_for_shapes", lambda: False)
    with pytest.raises(Exception, match="shape"):
        test_later_batches_may_be_longer_than_the_first(
            lambda rows: rows.with_label("y").padded_batch(4)
        )
