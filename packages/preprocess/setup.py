import os
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

folder = Path("src/feedline/preprocess")
extensions = [
    Extension(
        f"feedline.preprocess.{source.stem}",
        [str(source)],
        include_dirs=[np.get_include()],
        define_macros=[("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
        language="c++",
        # A fused multiply-add would give other statistics on Arm than on x86-64.
        extra_compile_args=["-O3", "-g0", "-std=c++17", "-ffp-contract=off"],
    )
    for source in sorted(folder.glob("*.pyx"))
]
# Without this module, each other one would compile its own copy of Cython's memory views.
shared = Extension(
    "feedline.preprocess._cython_shared",
    ["src/feedline/preprocess/_cython_shared.c"],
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
