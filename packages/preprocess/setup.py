import os

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

kernels = Extension(
    "feedline.preprocess._kernels",
    ["src/feedline/preprocess/_kernels.pyx"],
    include_dirs=[np.get_include()],
    define_macros=[("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
    # A fused multiply-add would give other statistics on Arm than on x86-64. Packing the running
    # mean and variance into one vector would make each wait for the other, at twice the time.
    extra_compile_args=["-O3", "-g0", "-ffp-contract=off", "-fno-tree-slp-vectorize"],
)
checked = bool(os.environ.get("FEEDLINE_BOUNDS_CHECKS"))
directives = {"boundscheck": checked, "wraparound": False, "cdivision": True}
setup(ext_modules=cythonize([kernels], compiler_directives=directives))
