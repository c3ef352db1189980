"""The file of measured figures, from which docs/make_performance.py writes the page and chart."""

import json
import os
import platform
import re
import sys
from datetime import date
from importlib import metadata
from pathlib import Path

RESULTS = Path(__file__).with_name("results.json")
LIBRARIES = {
    "cv2": "OpenCV",
    "datasets": "Datasets",
    "duckdb": "DuckDB",
    "grain": "Grain",
    "mindspore": "MindSpore",
    "numpy": "NumPy",
    "nvidia.dali": "DALI",
    "orjson": "orjson",
    "pandas": "pandas",
    "PIL": "Pillow",
    "polars": "Polars",
    "pyarrow": "pyarrow",
    "sagemaker_training": "sagemaker-training",
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "tensorflow": "TensorFlow",
    "tensorflow_datasets": "TFDS",
    "torch": "PyTorch",
    "trl": "TRL",
    "webdataset": "WebDataset",
}


def versions():
    """The versions of Python and of the libraries that this process has imported."""
    return {"Python": platform.python_version()} | {
        name: getattr(sys.modules[module], "__version__", None) or metadata.version(module)
        for module, name in LIBRARIES.items()
        if module in sys.modules
    }


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor, cores = model[1] if model else platform.machine(), len(os.sched_getaffinity(0))
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{platform.system()}, {cores} cores of {processor} and {gib:.0f} GiB"


def rounded(number):
    return float(f"{number:.4g}")


def save(path, section, name, entry):
    """Replace one entry of "races" or "scaling", and leave the others as they are."""
    results = json.loads(path.read_text("utf-8")) if path.exists() else {"races": {}, "scaling": {}}
    results[section][name] = {"date": date.today().isoformat(), "machine": machine()} | entry
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(results, indent=1) + "\n", "utf-8")
    draft.replace(path)
