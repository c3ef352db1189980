"""Run as `ranks.py FOLDER FILE FUNCTION` by each rank. It stores what the function returns."""

import json
import os
import runpy
import sys
import time
from datetime import timedelta
from pathlib import Path

import torch

folder, rank, ranks = Path(sys.argv[1]), int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
# The ranks meet through a file, since PyTorch's TCP store listens on every interface.
meeting = (folder / "meeting").as_uri()
torch.distributed.init_process_group("gloo", meeting, timedelta(seconds=120), ranks, rank)
result = runpy.run_path(sys.argv[2])[sys.argv[3]](folder)
(folder / f"result-{rank}.json").write_text(json.dumps(result))
# Gloo's threads take the GIL to free their last work, and abort if Python is exiting by then.
time.sleep(1)
