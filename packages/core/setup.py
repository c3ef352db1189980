import os
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

folder = Path("src/feedline/core")
extensions = [
    Extension(
        ".".join(source.relative_to("src").with_suffix("").parts),
        [str(source)],
        depends=sorted(map(str, source.parent.glob("*.h"))),
        include_dirs=[np.get_include()],
        define_macros=[("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
        extra_compile_args=["-O3", "-g0"],
    )
    for source in sorted(folder.rglob("*.pyx"))
]
# Without this module, each other one would compile its own copy of Cython's memory views.
shared = Extension(
    "feedline.core._cython_shared",
    ["src/feedline/core/_cython_shared.c"],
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
