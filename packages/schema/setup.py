import os
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

folder = Path("src/feedline/schema")
extensions = [
    Extension(
        f"feedline.schema.{source.stem}",
        [str(source)],
        depends=sorted(map(str, folder.glob("*.pxd"))),
        include_dirs=[np.get_include()],
        define_macros=[("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
        language="c++",
        extra_compile_args=["-O3", "-g0", "-std=c++17"],
    )
    for source in sorted(folder.glob("*.pyx"))
]
checked = bool(os.environ.get("FEEDLINE_BOUNDS_CHECKS"))
directives = {"boundscheck": checked, "wraparound": False, "cdivision": True}
setup(
    ext_modules=cythonize(extensions, include_path=["src"], compiler_directives=directives),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
