"""What travels to worker processes: random generators, settings and the seed of hashes."""

import importlib
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from feedline.core import GeneratorDataset, UserCodeError, from_arrays

ROWS = 40

NOISE = """
import random, threading
from functools import partial
from random import gauss
import numpy as np
from numpy.random import uniform

np.random.seed(0)
lock = threading.Lock()
rng, legacy = np.random.default_rng(0), np.random.RandomState(0)
held = {"deep": [random.Random(0)]}
bits = np.random.Philox(0)
bound = partial(np.random.default_rng(0).normal, 0, 1)

class Jitter:
    shared = np.random.default_rng(0)

def draws(own=random.Random(0)):
    with lock:
        return {
            "imported from random": gauss(0, 1),
            "imported from numpy": uniform(),
            "global": rng.random(),
            "legacy": legacy.rand(),
            "in a container": held["deep"][0].random(),
            "bits": bits.random_raw() >> 1,
            "bound": bound(),
            "of a class": Jitter.shared.random(),
            "default argument": own.random(),
        }
"""

SETTINGS = """
import threading
import numpy as np

SCALE, MEAN, _level = 1, np.ones(1), 1
state = {"lock": threading.RLock(), "offset": 1}
log = None

class Config:
    lock, size = threading.Lock(), 1

def read(_):
    with state["lock"], Config.lock:
        return [SCALE, MEAN[0], _level, state["offset"], Config.size]
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Imports some code as a module of the user's."""

    def load(code):
        (tmp_path / "users_own.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module("users_own")

    yield load
    sys.modules.pop("users_own", None)


def on_workers(function, **options):
    """Each row takes a while, so that both workers get some."""

    def slowly(row):
        time.sleep(0.003)
        return function(row) | {"pid": os.getpid()}

    return from_arrays({"v": np.arange(ROWS)}).map(slowly, num_parallel_workers=2, **options)


def distinct_draws(ds):
    first, second = ds.to_arrays(), ds.to_arrays()
    return {name: len({*first[name], *second[name]}) for name in first.keys() - {"pid"}}


def test_every_generator_draws_anew_in_each_worker_and_epoch(module):
    noise = module(NOISE)
    counts = distinct_draws(on_workers(lambda _: noise.draws()))
    assert counts == dict.fromkeys(noise.draws(), 2 * ROWS)


def test_a_generator_draws_anew_in_the_users_own_executor():
    rng = np.random.default_rng(0)
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        ds = on_workers(lambda _: {"draw": rng.random()}, executor=executor)
        assert distinct_draws(ds) == {"draw": 2 * ROWS}


def test_the_generator_of_an_indexable_source_draws_anew():
    class Noise:
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def __len__(self):
            return ROWS

        def __getitem__(self, index):
            time.sleep(0.003)
            return {"draw": self.rng.random()}

    assert distinct_draws(GeneratorDataset(Noise(), num_parallel_workers=2)) == {"draw": 2 * ROWS}


def test_the_programs_own_generator_is_left_as_it_was():
    rng = np.random.default_rng(5)
    on_workers(lambda _: {"draw": rng.random()}).to_arrays()
    assert rng.random() == np.random.default_rng(5).random()


def test_settings_arrive_in_each_epoch_beside_locks(module):
    settings = module(SETTINGS)
    ds = on_workers(lambda row: {"found": settings.read(row)})
    for value in 5, 7:
        settings.SCALE = settings._level = settings.state["offset"] = settings.Config.size = value
        settings.MEAN = np.full(1, value)
        assert ds.to_arrays()["found"].tolist() == [[value] * 5] * ROWS


def test_a_file_that_was_opened_at_run_time_is_refused(module, tmp_path):
    settings = module(SETTINGS)
    ds = on_workers(lambda _: {"name": settings.log.name})
    with open(tmp_path / "log", "w") as settings.log, pytest.raises(UserCodeError, match="thread"):
        ds.to_arrays()


def test_workers_of_all_stages_agree_on_hashes(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    found = [on_workers(lambda _: {"hash": hash(("cat", b"dog"))}).to_arrays() for _ in range(2)]
    assert len({pid for each in found for pid in each["pid"]}) > 1
    assert len({value for each in found for value in each["hash"]}) == 1


def test_the_children_of_generators_and_seed_sequences_differ():
    rng, seeds = np.random.default_rng(0), np.random.SeedSequence(0)

    def draws(_):
        return {"a": rng.spawn(1)[0].random(), "b": np.random.default_rng(*seeds.spawn(1)).random()}

    assert distinct_draws(on_workers(draws)) == {"a": 2 * ROWS, "b": 2 * ROWS}


def test_the_generator_of_a_module_that_only_workers_import(tmp_path, monkeypatch):
    (tmp_path / "late_noise.py").write_text("import numpy as np\nrng = np.random.default_rng(0)")
    monkeypatch.syspath_prepend(tmp_path)

    def draw(_):
        import late_noise

        return {"draw": late_noise.rng.random()}

    assert distinct_draws(on_workers(draw)) == {"draw": 2 * ROWS}


@pytest.mark.parametrize("code", ["class Config: size = 1", SETTINGS], ids=["plain", "with locks"])
def test_settings_reach_a_module_that_is_imported_by_its_name(module, code):
    module(code).Config.size = 5
    ds = on_workers(lambda _: {"size": importlib.import_module("users_own").Config.size})
    assert ds.to_arrays()["size"].tolist() == [5] * ROWS


def test_workers_never_run_the_program_again_to_make_its_lock(script, tmp_path):
    program = script("""
        import multiprocessing, pathlib, threading  # It gives this module a second name.
        if pathlib.Path("begun").exists():
            pathlib.Path("again").touch()
            os._exit(1)
        pathlib.Path("begun").touch()
        lock = threading.Lock()
        list(from_arrays({"v": [1]}).map(lambda v: lock.locked(), "v", num_parallel_workers=2))
    """)
    assert "executor='thread'" in program.communicate()[1]
    assert not (tmp_path / "again").exists()
