import json
import math
import os
import runpy
import signal
from collections import Counter
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("feedline.arrow")
pytest.importorskip("feedline.torch.transformers")

pytestmark = pytest.mark.filterwarnings("ignore")
CHAT = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "chat.py"))
SAVED, FATAL = 5, 7


def watched(folder, log):
    """Return the example's trainer, which writes down every segment that its model is given."""
    trainer = CHAT["make_trainer"](folder)

    def note(model, args, inputs):
        if model.training:
            cuts = inputs["cu_seq_lens_q"][1:-1].tolist()
            ids, labels = (inputs[name][0].tensor_split(cuts) for name in ("input_ids", "labels"))
            segments = [[a.tolist(), b.tolist()] for a, b in zip(ids, labels, strict=True)]
            with open(folder / f"{log}.log", "a") as file:
                print(json.dumps([trainer.state.global_step, segments]), file=file)

    trainer.model.register_forward_pre_hook(note, with_kwargs=True)
    return trainer


def train_until_killed(folder):
    class Killer(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step == FATAL:
                torch.distributed.barrier()
                os.kill(os.getpid(), signal.SIGKILL)

    trainer = watched(folder, f"rank-{os.environ['RANK']}")
    trainer.add_callback(Killer)
    CHAT["run"](trainer)


def segments_in(path, before=math.inf):
    steps = map(json.loads, path.read_text().splitlines())
    return [(tuple(a), tuple(b)) for step, own in steps if step < before for a, b in own]


def expected_segments(folder):
    """Tokenize each message apart, with neither the template nor feedline."""
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    length = CHAT["PACK_LENGTH"]
    for line in (folder / "chats.jsonl").read_text("utf-8").splitlines():
        question, answer = (message["content"] for message in json.loads(line)["messages"])
        prompt = tokenizer.encode(f"<user>{question}<end><assistant>")
        reply = tokenizer.encode(f"{answer}<end>")
        ids, labels = prompt + reply, [-100] * len(prompt) + reply
        for start in range(0, len(ids), length):
            yield tuple(ids[start : start + length]), (-100, *labels[start + 1 : start + length])


@pytest.mark.timeout(400)
def test_two_ranks_are_killed_and_one_goes_on_with_every_token_seen_once(on_two_ranks, tmp_path):
    assert -signal.SIGKILL in on_two_ranks(train_until_killed, tmp_path)
    before = [segments_in(tmp_path / f"rank-{rank}.log", SAVED) for rank in range(2)]
    assert all(before) and segments_in(tmp_path / "rank-0.log") != before[0]

    trainer = watched(tmp_path, "resumed")
    assert CHAT["run"](trainer) < math.log(CHAT["VOCABULARY"]) - 0.5
    seen = Counter([*before[0], *before[1], *segments_in(tmp_path / "resumed.log")])

    _, held_out = CHAT["tokenized"](tmp_path).split([0.9, 0.1], seed=0)
    length = CHAT["PACK_LENGTH"]
    left_out = Counter(
        tuple(row["input_ids"][start : start + length].tolist())
        for row in held_out
        for start in range(0, len(row["input_ids"]), length)
    )
    expected = Counter(expected_segments(tmp_path))
    assert not seen - expected
    assert Counter(ids for ids, _ in (expected - seen).elements()) == left_out
