"""Run by torchrun: ranks_script.py FOLDER [STEP], where rank 1 is killed after STEP steps."""

import json
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as group

import feedline.torch
from feedline.csv import read_csv

folder, fatal_step = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None
ds = read_csv(folder / "rows.csv").stack("x", ["a", "b"], "float32").shuffle(seed=3).batch(8)
batches = feedline.torch.loader(ds)
rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
group.init_process_group(
    "gloo", (folder / f"group-{ranks}").as_uri(), timedelta(seconds=60), ranks, rank
)
checkpoint = folder / "checkpoint.pt"

linear = torch.nn.Linear(2, 1)
if checkpoint.exists():
    saved = torch.load(checkpoint)
    linear.load_state_dict(saved["model"])
    batches.load_state_dict(saved["data"])
model = torch.nn.parallel.DistributedDataParallel(linear)
optimizer = torch.optim.SGD(model.parameters(), 0.3)

steps = 0
for epoch in range(batches.epoch, 2):
    for batch in batches:
        optimizer.zero_grad()
        (model(batch["x"])[:, 0] - batch["y"]).square().mean().backward()
        optimizer.step()
        with open(folder / f"seen-{ranks}-{rank}.jsonl", "a") as log:
            print(json.dumps([epoch, batch["id"].tolist()]), file=log)
        if rank == 0:
            torch.save({"model": linear.state_dict(), "data": batches.state_dict()}, checkpoint)
        group.barrier()
        steps += 1
        if steps == fatal_step and rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
group.destroy_process_group()
# Gloo's threads take the GIL to free their last work, and abort if Python is exiting by then.
time.sleep(1)
