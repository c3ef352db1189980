"""Fitted values and ids have the same bits whichever vector instructions made them."""

import os
import subprocess
import sys

import numpy as np

from feedline.preprocess import Preprocessor, Standardize

PROGRAM = """
import hashlib, numpy as np
from feedline.preprocess import Cross, LogScale, Preprocessor, Standardize
rng = np.random.default_rng(0)
x = np.where(rng.random((3000, 21)) < 0.2, np.nan, rng.lognormal(size=(3000, 21)).round(2))
rows = {"x": x, "y": x[:, 0].astype("f4"), "n": rng.integers(0, 9, 3000)}
rows["text"] = np.array(["w" * size for size in rng.integers(0, 40, 3000)], object)
numbers = [Standardize(["x", "y", "n"]), LogScale(["x", "y"], group="n")]
pre = Preprocessor.fit(rows, {"numbers": numbers, "ids": Cross(["text", "n"], 2**40)})
out = pre(rows)
print(pre.fingerprint(), [hashlib.sha256(out[name]).hexdigest() for name in ("numbers", "ids")])
"""


def test_the_portable_loops_agree_with_the_widest():
    widest, portable = (
        subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | limit)
        for limit in ({}, {"FEEDLINE_SIMD": "portable"})
    )
    assert widest == portable


def test_float32_is_fitted_and_scaled_as_its_float64():
    narrow = np.random.default_rng(0).normal(5, 2, (700, 5)).astype(np.float32)[::-1, ::2]
    blocks = {"x": narrow}, {"x": narrow.astype(np.float64)}
    first, second = (Preprocessor.fit(rows, {"z": Standardize("x")})(rows)["z"] for rows in blocks)
    assert np.array_equal(first, second)
    assert np.allclose(first, (narrow - narrow.mean(0)) / narrow.std(0), atol=1e-5)
