import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("feedline.torch")
pytest.importorskip("feedline.csv")

# One more than a whole number of steps on 3 ranks and on 2, so that the last step must borrow.
ROWS = 48 * 10 + 1
LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
}


def torchrun(ranks, folder, *arguments):
    # The ranks meet through files, since PyTorch's TCP store listens on every interface.
    command = [
        *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
        *("--rdzv-backend=c10d", f"--rdzv-endpoint={folder / f'agent-{ranks}'}"),
        *("--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"),
        Path(__file__).with_name("ranks_script.py"),
        *map(str, (folder, *arguments)),
    ]
    with subprocess.Popen(command, env=os.environ | LOOPBACK, stderr=subprocess.PIPE) as run:
        try:
            errors = run.communicate(timeout=100)[1].decode()
        finally:
            run.terminate()  # which torchrun passes on to its ranks
    return run.returncode, errors


def seen(folder, ranks):
    logs = [(folder / f"seen-{ranks}-{rank}.jsonl").read_text() for rank in range(ranks)]
    steps = [list(map(json.loads, log.splitlines())) for log in logs]
    assert len({len(own) for own in steps}) == 1
    return [step for own in steps for step in own]


@pytest.mark.timeout(240)
def test_three_ranks_are_killed_and_two_go_on(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (ROWS, 2))
    lines = [f"{i},{a},{b},{2 * a - b}\n" for i, (a, b) in enumerate(x)]
    (tmp_path / "rows.csv").write_text("id,a,b,y\n" + "".join(lines))

    code, errors = torchrun(3, tmp_path, 21 + 6)  # the sixth step of the second epoch
    assert code and "SIGKILL" in errors, errors
    code, errors = torchrun(2, tmp_path)
    assert code == 0, errors

    before, after = seen(tmp_path, 3), seen(tmp_path, 2)
    assert (len(before), {epoch for epoch, _ in after}) == (3 * 27, {1})
    for epoch in range(2):
        rows = [row for own, ids in before + after if own == epoch for row in ids]
        assert sorted(rows) == list(range(ROWS))
    weight = torch.load(tmp_path / "checkpoint.pt")["model"]["weight"]
    np.testing.assert_allclose(weight, [[2, -1]], atol=0.01)
