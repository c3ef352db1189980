import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools.errors import CCompilerError

sys.path.append("." if os.path.exists("native_build.py") else "..")  # An sdist has its own copy.
from native_build import BuildModules, build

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


class BuildWithTurboIfPresent(BuildModules):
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


# Without contraction, every processor gives the same pixels.
build("image", "c++", ["-ffp-contract=off", "-fno-trapping-math"], BuildWithTurboIfPresent)
