import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

PROBE = """
#include <stdio.h>
#include <jpeglib.h>
#if LIBJPEG_TURBO_VERSION_NUMBER < 2001000
#error Earlier versions skip lines wrongly.
#endif
int main(void) { return (int)jpeg_skip_scanlines(0, 0); }
"""


def pkg_config(option):
    if not shutil.which("pkg-config"):
        return []
    found = subprocess.run(["pkg-config", option, "libjpeg"], capture_output=True, text=True)
    return shlex.split(found.stdout)


class BuildWithTurboIfPresent(build_ext):
    """Without libjpeg-turbo, or with FEEDLINE_JPEG=pillow, Pillow decodes all JPEG files."""

    def build_extensions(self):
        compiling, linking = pkg_config("--cflags"), pkg_config("--libs") or ["-ljpeg"]
        choice = os.environ.get("FEEDLINE_JPEG")
        if choice != "pillow" and self.can_build_probe(compiling, linking):
            for extension in self.extensions:
                extension.extra_compile_args += ["-DFEEDLINE_TURBO", *compiling]
                extension.extra_link_args += linking
        elif choice == "libjpeg-turbo":
            raise SystemExit("FEEDLINE_JPEG asks for libjpeg-turbo, but 2.1 or later was not found")
        self.force = True  # An earlier build may have chosen otherwise.
        super().build_extensions()

    def can_build_probe(self, compiling, linking):
        with tempfile.TemporaryDirectory() as scratch:
            probe = Path(scratch, "probe.c")
            probe.write_text(PROBE)
            try:
                objects = self.compiler.compile([str(probe)], scratch, extra_postargs=compiling)
                self.compiler.link_shared_object(objects, "probe", scratch, extra_postargs=linking)
            except CCompilerError:
                return False
        return True


folder = Path("src/feedline/image")
extensions = [
    Extension(
        f"feedline.image.{source.stem}",
        [str(source)],
        depends=sorted(map(str, folder.glob("*.h"))),
        include_dirs=[np.get_include()],
        define_macros=[("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION")],
        language="c++",
        # Without contraction, every processor gives the same pixels.
        extra_compile_args=["-O3", "-g0", "-std=c++17", "-ffp-contract=off", "-fno-trapping-math"],
    )
    for source in sorted(folder.glob("*.pyx"))
]
directives = {
    "auto_pickle": False,  # Code for pickling makes a module with classes slow to compile.
    "boundscheck": bool(os.environ.get("FEEDLINE_BOUNDS_CHECKS")),
    "cdivision": True,
    "wraparound": False,
}
setup(
    ext_modules=cythonize(extensions, include_path=["src"], compiler_directives=directives),
    cmdclass={"build_ext": BuildWithTurboIfPresent},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
