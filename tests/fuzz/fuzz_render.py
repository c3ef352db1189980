"""Any list of steps on pixels of any shape and type. All instruction sets must agree.

Four bytes describe the images, and each further four a step.
"""

import numpy as np
from fuzzing import attempt

from feedline import image
from feedline.image import _render
from feedline.image._plan import FILTERS, PADDING_MODES
from feedline.schema import DataError

SEEDS = [bytes([20, 30, kind, kind * 7, kind, 9, 17, 5, kind + 3, 40, 2, 6]) for kind in range(12)]
SEEDS += [np.random.default_rng(seed).bytes(32) for seed in range(4)]


def step_of(kind, first, second, options):
    size, filter = (first % 70 + 1, second % 70 + 1), FILTERS[(options + kind // 7) % len(FILTERS)]
    mode, padding = PADDING_MODES[options % 4], (first // 8, 0, options // 4, second // 8)
    return [
        image.Resize(size, filter, antialias=options & 4),
        image.Resize(size[0], filter, max_size=sum(size)),
        image.RandomResizedCrop(size, (0, options / 100), (0.01, 50), filter),
        image.CenterCrop(size),
        image.RandomCrop(size, padding, kind & 64, options, mode),
        image.RandomHorizontalFlip(),
        image.ColorJitter(first / 50, second / 50, options / 50, options / 510),
    ][kind % 7]


def check(data):
    height, width, kind, options = data[:4].ljust(4, b"\0")
    steps = [step_of(*data[at : at + 4]) for at in range(4, min(len(data), 32) - 3, 4)]
    steps += [image.Normalize(0.5, 0.25)] if options & 1 else []
    shape = (2, height % 80 + 1, width + 1, kind % 4 + 1)
    dtype = np.dtype((np.uint8, np.uint16, np.float32)[kind // 4 % 3])
    pixels = np.resize(np.frombuffer(data, np.uint8), np.prod(shape) * dtype.itemsize)
    block = {"image": pixels.view(dtype).reshape(shape).copy()}
    if dtype.kind == "f" and options & 16:  # Only such floats reach a jitter.
        block["image"][abs(block["image"]) > 0.5] = 1
    block["mask"] = np.zeros(shape, (bool, np.int16, np.int32, np.int64)[options >> 2 & 3])
    compose = image.Compose(steps, layout="CHW" if options & 2 else "HWC", mask="mask", mask_fill=1)
    results, before = [], _render.lanes
    try:
        for _render.lanes in (16, 8, 4):
            keys = np.array([len(data), sum(data)], np.uint64)
            results.append(attempt(DataError, compose.apply, block, keys))
    finally:
        _render.lanes = before
    for name in results[0] or ():
        for other in results[1:]:
            assert np.array_equal(results[0][name], other[name], equal_nan=True)
