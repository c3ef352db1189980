import os
import sys
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

# Apple's C++ library has `to_chars` for floats from this release on.
platform_flags = ["-mmacosx-version-min=13.3"] if sys.platform == "darwin" else []
folder = Path("src/feedline/parse")
extensions = [
    Extension(
        f"feedline.parse.{source.stem}",
        [str(source)],
        depends=sorted(map(str, folder.glob("*.h"))),
        include_dirs=[np.get_include()],
        define_macros=[("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
        language="c++",
        extra_compile_args=["-O3", "-g0", "-std=c++17", "-ffp-contract=off", *platform_flags],
    )
    for source in sorted(folder.glob("*.pyx"))
]
# Without this module, each other one would compile its own copy of Cython's memory views.
shared = Extension(
    "feedline.parse._cython_shared",
    ["src/feedline/parse/_cython_shared.c"],
    extra_compile_args=["-O1", "-g0"],
)
modules = cythonize(
    [shared, *extensions],
    include_path=["src"],
    compiler_directives={
        "auto_pickle": False,  # Code for pickling makes a module with classes slow to compile.
        "boundscheck": bool(os.environ.get("FEEDLINE_BOUNDS_CHECKS")),
        "cdivision": True,
        "wraparound": False,
    },
    shared_utility_qualified_name=shared.name,
    nthreads=os.cpu_count(),
)
setup(ext_modules=modules, options={"build_ext": {"parallel": os.cpu_count()}})
