import os
import sys

sys.path.append("." if os.path.exists("native_build.py") else "..")  # An sdist has its own copy.
from native_build import build

# Apple's C++ library has `to_chars` for floats from this release on.
platform_flags = ["-mmacosx-version-min=13.3"] if sys.platform == "darwin" else []
build("parse", "c++", ["-ffp-contract=off", *platform_flags])
