"""Fuzz one parser with atheris: run.py NAME CORPUS_FOLDER [LIBFUZZER_OPTION ...]

A harness is a module `fuzz_NAME` with `SEEDS` and `check(data)`, which raises on a find.
"""

import importlib
import os
import sys
import warnings
from pathlib import Path

import atheris

LIMITS = ["-max_len=2048", "-timeout=20", "-malloc_limit_mb=256", "-rss_limit_mb=3072"]


def restart_with_sanitizers():
    """Their runtime must be loaded before Python allocates anything."""
    runtime = str(Path(atheris.path(), "asan_with_fuzzer.so"))
    if os.environ.get("LD_PRELOAD") != runtime:
        settings = {
            "LD_PRELOAD": runtime,
            "PYTHONMALLOC": "malloc",
            "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32",
        }
        os.execve(sys.executable, sys.orig_argv, os.environ | settings)


def main(name, corpus, *options):
    restart_with_sanitizers()
    warnings.simplefilter("ignore")
    with atheris.instrument_imports(include=["feedline"], enable_loader_override=False):
        harness = importlib.import_module(f"fuzz_{name}")
        Path(corpus).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(harness.SEEDS):
            Path(corpus, f"seed-{number}").write_bytes(seed)
            harness.check(seed)  # also instruments the modules that are imported on first use
    defaults = [*LIMITS, f"-artifact_prefix={corpus}-", "-print_final_stats=1", "-print_funcs=0"]
    atheris.Setup([sys.argv[0], *defaults, *options, corpus], harness.check)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
