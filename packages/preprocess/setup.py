import os
import sys

sys.path.append("." if os.path.exists("native_build.py") else "..")  # An sdist has its own copy.
from native_build import build

# A fused multiply-add would give other statistics on Arm than on x86-64.
build("preprocess", "c++", ["-ffp-contract=off"])
