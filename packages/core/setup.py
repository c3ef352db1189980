import os
import sys

sys.path.append("." if os.path.exists("native_build.py") else "..")  # An sdist has its own copy.
from native_build import build

build("core", "c")
