"""Random orders that are computed from a position, and the samplers built on them."""

from feedline.samplers._local import BlockPermutation, ShuffleBuffer
from feedline.samplers._permutation import Permutation
from feedline.samplers._samplers import (
    DistributedSampler,
    Order,
    RandomSampler,
    Sampler,
    SequentialSampler,
    Share,
    SubsetRandomSampler,
    SubsetSampler,
)
from feedline.samplers._weighted import PKSampler, WeightedRandomSampler

__all__ = [
    "BlockPermutation",
    "DistributedSampler",
    "Order",
    "PKSampler",
    "Permutation",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Share",
    "ShuffleBuffer",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
]
