import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

folder = Path("src/feedline/samplers")
extensions = [
    Extension(
        f"feedline.samplers.{source.stem}",
        [str(source)],
        depends=sorted(map(str, folder.glob("*.h"))),
        include_dirs=[str(folder)],
        extra_compile_args=["-O3", "-g0"],
    )
    for source in sorted(folder.glob("*.pyx"))
]
# Without this module, each other one would compile its own copy of Cython's memory views.
shared = Extension(
    "feedline.samplers._cython_shared",
    ["src/feedline/samplers/_cython_shared.c"],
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
