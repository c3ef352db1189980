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
checked = bool(os.environ.get("FEEDLINE_BOUNDS_CHECKS"))
directives = {"boundscheck": checked, "wraparound": False, "cdivision": True}
setup(ext_modules=cythonize(extensions, include_path=["src"], compiler_directives=directives))
