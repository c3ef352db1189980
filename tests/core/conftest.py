import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def script(tmp_path):
    """Starts a Python program, with no `__main__` guard, in the test's folder."""
    started = []

    def start(code, *arguments, **options):
        path = tmp_path / f"program_{len(started)}.py"
        path.write_text(
            "import os, sys, time\nimport numpy as np\nfrom feedline.core import *\n"
            + textwrap.dedent(code)
        )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, path, *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=tmp_path, **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
