"""Fine-tune a small language model on chats, with packed batches and exact resuming.

    python examples/chat.py FOLDER
    torchrun --nproc-per-node=2 examples/chat.py FOLDER

Stop it at any time and start it again, on any number of ranks: it goes on with the next pack. The
chats are made from Python's own language reference, and the tokenizer is trained on them.

It needs feedline's extras [arrow] and [torch], and the packages transformers and accelerate.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import tokenizers
import transformers

from feedline.core import Dataset, read
from feedline.schema import Json
from feedline.torch.transformers import Trainer

VOCABULARY, PACK_LENGTH = 512, 256
# What stands within "generation" is the assistant's, and only that counts in the loss.
TEMPLATE = (
    "{% for message in messages %}<{{ message.role }}>"
    "{% if message.role == 'assistant' %}"
    "{% generation %}{{ message.content }}<end>{% endgeneration %}"
    "{% else %}{{ message.content }}<end>{% endif %}"
    "{% endfor %}"
)


def chats() -> Iterator[list[dict[str, str]]]:
    """For each topic of the reference, ask for some of its paragraphs."""
    for topic, text in sorted(topics.items()):
        paragraphs = [" ".join(part.split()) for part in text.split("\n\n") if len(part) > 80]
        for number, paragraph in enumerate(paragraphs[:5], 1):
            yield [
                {"role": "user", "content": f"What is point {number} about {topic}?"},
                {"role": "assistant", "content": paragraph},
            ]


def prepare(folder: Path) -> None:
    """Write the chats and a tokenizer, which a real project would already have."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = [json.dumps({"messages": messages}) + "\n" for messages in chats()]
    (folder / "chats.jsonl").write_text("".join(lines), "utf-8")

    pieces = tokenizers.ByteLevelBPETokenizer()
    texts = (message["content"] for messages in chats() for message in messages)
    special = ["<end>", "<user>", "<assistant>"]
    pieces.train_from_iterator(texts, VOCABULARY, special_tokens=special, show_progress=False)
    pieces.save(str(folder / "unfinished.json"))
    (folder / "unfinished.json").replace(folder / "tokenizer.json")


def tokenized(folder: Path) -> Dataset:
    """The ranks share this work, and later runs find it done."""
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))

    def tokenize(row: dict[str, Any]) -> dict[str, list[int]]:
        tokens = tokenizer.apply_chat_template(
            row["messages"], chat_template=TEMPLATE, return_assistant_tokens_mask=True
        )
        return {"input_ids": tokens["input_ids"], "loss_mask": tokens["assistant_masks"]}

    rows = read(folder / "chats.jsonl", types={"messages": Json()})
    return rows.map(tokenize).cache(folder / "tokens")


def packed(rows: Dataset) -> Dataset:
    columns = ["input_ids", "loss_mask"]
    return rows.pack(columns, PACK_LENGTH, strategy="best_fit", too_long="split")


def make_trainer(folder: Path) -> Trainer:
    arguments = transformers.TrainingArguments(
        folder / "checkpoints",
        num_train_epochs=1,
        gradient_accumulation_steps=2,
        learning_rate=1e-2,
        save_steps=5,
        save_total_limit=2,
        use_cpu=True,
    )
    with arguments.main_process_first():
        if not (folder / "tokenizer.json").exists():
            prepare(folder)

    transformers.set_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
    )
    training, held_out = tokenized(folder).split([0.9, 0.1], seed=0)
    return Trainer(
        transformers.LlamaForCausalLM(config),
        arguments,
        train_dataset=packed(training).shuffle(seed=1).batch(2),
        eval_dataset=packed(held_out).batch(2),
    )


def run(trainer: Trainer) -> float:
    """Train, from the last checkpoint if there is one, and return the loss on held-out answers."""
    trainer.train(resume_from_checkpoint=any(Path(trainer.args.output_dir).glob("checkpoint-*")))
    return float(trainer.evaluate()["eval_loss"])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Give a folder for the chats and the checkpoints: python examples/chat.py FOLDER")
    print(f"loss on held-out answers: {run(make_trainer(Path(sys.argv[1]))):.2f}")
