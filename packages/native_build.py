"""How a package's setup.py builds its Cython modules. Each sdist holds a copy of this file."""

import gc
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from distutils.command.build_ext import build_ext as plain_build_ext
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist
from setuptools.errors import CompileError

DIRECTIVES = {
    "auto_pickle": False,  # Code for pickling makes a module with classes slow to compile.
    "boundscheck": bool(os.environ.get("FEEDLINE_BOUNDS_CHECKS")),
    "cdivision": True,
    "wraparound": False,
}
MACROS = [
    ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
    ("CYTHON_CCOMPLEX", "0"),  # Otherwise, cimporting NumPy includes <complex> and its streams.
]
# Most C++ modules include all of these.
COMMON_HEADERS = ["Python.h", "algorithm", "atomic", "cmath", "ios", "string", "vector"]
FEWEST_MODULES_TO_PRECOMPILE = 5


class BuildModules(build_ext):
    """Compiles each module on a pool of threads, while Cython translates the next one."""

    def build_extensions(self):
        with suppress(ImportError):  # A package that cimports NumPy requires it for its build.
            import numpy as np

            self.compiler.add_include_dir(np.get_include())

        with (
            tempfile.TemporaryDirectory() as scratch,
            ThreadPoolExecutor(self.parallel or os.cpu_count()) as pool,
        ):
            header_flags = pool.submit(self.precompile_headers, scratch)

            def compile_module(module):
                if module.language == "c++":
                    module.extra_compile_args += header_flags.result()
                # The inherited method would call Cython again, which is not safe in a thread.
                plain_build_ext.build_extension(self, module)

            list(pool.map(compile_module, map(self.translate, self.extensions)))

    def translate(self, module):
        from Cython.Build import cythonize

        gc.disable()  # Collecting garbage all along would take nearly half of Cython's time.
        [translated] = cythonize(
            [module],
            include_path=["src"],
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=self.extensions[0].name,
        )
        gc.collect(0)
        return translated

    def precompile_headers(self, folder):
        """Return the flags that make a C++ module use the result."""
        unbuilt = [
            module
            for module in self.extensions
            if module.language == "c++"
            and (self.force or not Path(self.get_ext_fullpath(module.name)).exists())
        ]
        if len(unbuilt) < FEWEST_MODULES_TO_PRECOMPILE:
            return []
        header = Path(folder, "common.cpp")
        includes = "".join(f"#include <{name}>\n" for name in COMMON_HEADERS)
        header.write_text(f"#define PY_SSIZE_T_CLEAN\n{includes}")
        try:
            [output] = self.compiler.compile(
                [str(header)],
                folder,
                macros=MACROS,
                extra_preargs=["-x", "c++-header"],
                extra_postargs=unbuilt[0].extra_compile_args,
            )
        except CompileError:  # A build for two architectures at once cannot precompile.
            return []
        Path(output).rename(f"{header}.gch")  # GCC and clang both look for this name.
        return ["-include", str(header)]


class SdistWithThisFile(sdist):
    def make_release_tree(self, base_dir, files):
        super().make_release_tree(base_dir, files)
        self.copy_file(__file__, base_dir)


def build(package, language, flags=(), command=BuildModules):
    """Call `setup` with a module for each .pyx file of `feedline.PACKAGE`."""
    folder = Path("src/feedline", package)
    if language == "c++":
        flags = ["-std=c++17", *flags]
    # Without this module, each other one would compile its own copy of Cython's memory views.
    shared = Extension(
        f"feedline.{package}._cython_shared",
        [str(folder / "_cython_shared.c")],
        extra_compile_args=["-O1", "-g0"],
    )
    largest_first = sorted(folder.rglob("*.pyx"), key=lambda source: -source.stat().st_size)
    modules = [
        Extension(
            ".".join(source.relative_to("src").with_suffix("").parts),
            [str(source)],
            depends=sorted(map(str, source.parent.glob("*.h"))),
            define_macros=MACROS,
            language=language,
            extra_compile_args=["-O3", "-g0", *flags],
        )
        for source in largest_first
    ]
    setup(
        ext_modules=[shared, *modules],
        cmdclass={"build_ext": command, "sdist": SdistWithThisFile},
    )
