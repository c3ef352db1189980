import numpy as np
import pytest

from feedline.core import from_arrays

accelerate = pytest.importorskip("accelerate")
loader = pytest.importorskip("feedline.torch").loader


def registered():
    accelerator = accelerate.Accelerator(cpu=True)
    ds = from_arrays({"id": np.arange(20)}).shuffle(seed=1).batch(8)
    batches = accelerator.prepare(loader(ds, accelerator.device))
    accelerator.register_for_checkpointing(batches)
    return accelerator, batches


def test_every_saved_state_resumes(tmp_path):
    accelerator, batches = registered()
    whole = []
    for _ in range(2):
        for batch in batches:
            whole.append(batch["id"].tolist())
            accelerator.save_state(tmp_path / str(len(whole)))
    for step in range(1, 7):
        accelerator, batches = registered()
        accelerator.load_state(tmp_path / str(step))
        assert [b["id"].tolist() for _ in range(batches.epoch, 2) for b in batches] == whole[step:]
