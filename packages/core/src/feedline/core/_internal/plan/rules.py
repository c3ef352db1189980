"""Which stage may not follow which, since together they would break a promise."""

from functools import cache
from typing import NamedTuple

from feedline.core._internal.plan.traits import Fact, Traits
from feedline.core.errors import PipelineError


class Rule(NamedTuple):
    stages: str
    """The names of the stages that it refuses, with spaces between them."""
    after: Fact
    """It refuses them where all of these hold."""
    message: str


_LEAK = "split after {0} would put the same rows in several parts. Split first, then {0} each part"
_IN_ORDER = "window needs each series whole and in order, so it must come before {0}"
_HANG = "leaves the ranks with different numbers of steps, and training would hang."

RULES = [
    Rule("split", Fact.MIXED, _LEAK.format("mix") + "."),
    Rule("split", Fact.REPEATED, _LEAK.format("repeat") + "."),
    Rule("split", Fact.SHARDED, _LEAK.format("shard") + "."),
    Rule(
        "split",
        Fact.SHUFFLED,
        _LEAK.format("shuffle") + " (GeneratorDataset shuffles unless shuffle=False).",
    ),
    Rule("window", Fact.MIXED, _IN_ORDER.format("mix")),
    Rule("window", Fact.REPEATED, _IN_ORDER.format("repeat")),
    Rule("window", Fact.SHARDED, _IN_ORDER.format("shard")),
    Rule(
        "window",
        Fact.SHUFFLED,
        _IN_ORDER.format("shuffle") + " (GeneratorDataset shuffles unless shuffle=False).",
    ),
    Rule(
        "shuffle sample split window",
        Fact.ENDLESS,
        "{stage} needs all the rows, so it must come before an endless repeat",
    ),
    Rule(
        "shuffle sample split window",
        Fact.STREAM | Fact.GENERATED,
        "{stage} needs random access, which a generator does not have. Put cache() before it{fix}.",
    ),
    Rule(
        "shuffle sample split window",
        Fact.STREAM | Fact.RANDOM,
        "{stage} would have to remember the rows of the stream before it, which would freeze its "
        "random stages. Put {stage} before them{fix}.",
    ),
    Rule(
        "shuffle(chunks=)",
        Fact.SHARDED,
        "shuffle(chunks=) decides which rank reads which chunks, so it must come before shard",
    ),
    Rule(
        "skip",
        Fact.SHUFFLED,
        "skip after a shuffle would leave out other rows in each epoch, so held-out rows would "
        "leak into training. Use split() before the shuffle, or iterator(state=) to resume.",
    ),
    Rule("cache", Fact.ENDLESS, "a cache of an endless repeat would never end; cache first"),
    Rule(
        "cache",
        Fact.RANDOM,
        "a cache would freeze the random stages before it, so that every epoch is the same. Put "
        "cache() before shuffle, sample, mix and random_map (and give GeneratorDataset "
        "shuffle=False).",
    ),
    Rule(
        "batch batch_by_length",
        Fact.UNEVEN,
        f"{{uneven_after}} between shard and batch {_HANG} Put {{uneven_after}} before shard, or "
        "pass even=False.",
    ),
    Rule(
        "bucket_by_length",
        Fact.UNEVEN,
        f"bucket_by_length after shard {_HANG} Pass even=False to shard, and take(steps) the same "
        "number of batches on every rank.",
    ),
    Rule(
        "filter filter_batches flat_map map(on_error='skip')",
        Fact.SHARDED | Fact.BATCHED | Fact.EVEN,
        f"{{stage}} after shard and batch {_HANG} Put it before shard, or pass even=False.",
    ),
    Rule(
        "drop_missing split(stratify=) split(group=) split(by=) split(key=) window "
        "pack batch_by_length",
        Fact.BATCHED,
        "{stage} goes by rows, so it must come before batch",
    ),
    Rule(
        "batch blocks cache to_arrays unbatch write",
        Fact.COLLATED,
        "{stage} works on columns, and would alter what collate_fn has made. Put it before batch.",
    ),
    Rule(
        "blocks write",
        Fact.ENDLESS,
        "a pass over all rows of an endless repeat would never end; use the dataset as it is "
        "before repeat",
    ),
    Rule(
        "blocks",
        Fact.SEVERAL_RANKS,
        "this needs all rows, and after shard each rank would get a result of its own; use the "
        "dataset as it is before shard",
    ),
    Rule("to_arrays", Fact.ENDLESS, "to_arrays of an endless repeat would never end; add take()"),
]


def check_rules(stage: str, traits: Traits) -> None:
    """Raise if `stage` may not follow a node with these traits."""
    facts = traits.facts
    for rule in _rules_of(stage):
        if rule.after in facts:
            fix = other_fix(stage)
            raise PipelineError(
                rule.message.format(stage=stage, fix=fix, uneven_after=traits.uneven_after)
            )


@cache
def _rules_of(stage: str) -> list[Rule]:
    return [rule for rule in RULES if stage in rule.stages.split()]


def other_fix(stage: str) -> str:
    """Return the end of a sentence that says how a stage can do without random access."""
    return ", or pass buffer_size=" if stage == "shuffle" else ""
