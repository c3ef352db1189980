import os

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup


def extension(name, *flags, language="c"):
    return Extension(
        f"feedline.preprocess.{name}",
        [f"src/feedline/preprocess/{name}.pyx"],
        include_dirs=[np.get_include()],
        define_macros=[("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
        extra_compile_args=["-O3", "-g0", *flags],
        language=language,
    )


extensions = [
    extension("_key_table"),
    extension("_ids", "-std=c++17", language="c++"),
    # A fused multiply-add would give other statistics on Arm than on x86-64. Packing the running
    # mean and variance into one vector would make each wait for the other, at twice the time.
    extension("_scaling", "-ffp-contract=off", "-fno-tree-slp-vectorize"),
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
