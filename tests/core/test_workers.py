import gc
import multiprocessing
import os
import random
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from feedline.core import GeneratorDataset, UserCodeError, from_arrays


def numbers(n):
    return from_arrays({"v": np.arange(n)})


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until_gone(pids):
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not any(map(is_running, pids))


@pytest.mark.parametrize("workers", [0, 1, 2, 3])
def test_batches_do_not_depend_on_the_workers(workers):
    ds = GeneratorDataset(range(23), ["v"], num_parallel_workers=workers).batch(5)
    batches = [v.tolist() for (v,) in ds]
    assert (len(ds), list(map(len, batches))) == (5, [5, 5, 5, 5, 3])
    assert batches == [v.tolist() for (v,) in GeneratorDataset(range(23), ["v"]).batch(5)]


def test_workers_stay_up_across_epochs_see_changes_and_end_with_the_dataset():
    setting = [1]
    ds = numbers(40).map(
        lambda row: time.sleep(0.005) or {"pid": os.getpid(), "setting": setting[0]},
        num_parallel_workers=2,
    )
    first = ds.to_arrays()
    setting[0] = 2
    second = ds.to_arrays()
    pids = set(first["pid"]) | set(second["pid"])
    assert len(pids) == 2 and os.getpid() not in pids
    assert (set(first["setting"]), set(second["setting"])) == ({1}, {2})
    del ds
    gc.collect()
    wait_until_gone(pids)


def test_global_random_state_differs_between_workers():
    def draw(row):
        time.sleep(0.005)
        return {"numpy": np.random.random(), "python": random.random()}  # noqa: NPY002

    draws = numbers(40).map(draw, num_parallel_workers=2).to_arrays()
    assert len(set(draws["numpy"])) == len(set(draws["python"])) == 40


def test_large_arrays_arrive_whole_and_writable():
    ds = numbers(12).map(lambda v: np.full((700, 700), v), "v", num_parallel_workers=2)
    for number, row in enumerate(ds):
        assert (row["v"] == number).all() and row["v"].flags.writeable


@pytest.mark.parametrize(
    "make",
    [
        lambda: ThreadPoolExecutor(2),
        lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
    ],
)
def test_any_executor(make):
    with make() as executor:
        ds = numbers(100).map(lambda v: v * 2, "v", executor=executor)
        assert ds.to_arrays()["v"].tolist() == list(range(0, 200, 2))


@pytest.mark.parametrize("workers", [{}, {"num_parallel_workers": 2}, {"executor": "thread"}])
@pytest.mark.parametrize("kind", [ZeroDivisionError, StopIteration])
def test_an_exception_names_the_row_and_shows_the_traceback(workers, kind):
    def fragile(v):
        if v == 37:
            raise kind("no good")
        return v

    seen = []
    with pytest.raises(UserCodeError, match=rf"(?s)row 37: {kind.__name__}.*in fragile") as caught:
        seen.extend(row["v"] for row in numbers(99).map(fragile, "v", **workers))
    assert seen == list(range(37))
    assert isinstance(caught.value.__cause__, kind)


@pytest.mark.parametrize(
    ("die", "fate"),
    [
        (lambda: os._exit(3), "code 3"),
        (lambda: exit(0), "code 0"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9"),
    ],
)
def test_a_dead_worker_names_the_row(die, fate):
    ds = numbers(99).map(lambda v: die() if v == 37 else v, "v", num_parallel_workers=2)
    with pytest.raises(UserCodeError, match=f"{fate}.* at row 37"):
        list(ds)


def test_what_cannot_be_sent_names_threads():
    lock = threading.Lock()
    with pytest.raises(UserCodeError, match="executor='thread'"):
        list(numbers(3).map(lambda v: lock and v, "v", num_parallel_workers=2))


SPINNING = """
    class Spins:
        def __len__(self):
            return 9
        def __getitem__(self, index):
            os.write(1, b"%d\\n" % os.getpid())
            while True:
                pass

    options = eval(sys.argv[1])
    list(GeneratorDataset(Spins(), ["v"], **options).prefetch(int(sys.argv[2])))
"""


@pytest.mark.parametrize(
    ("options", "prefetch"),
    [
        ({}, 0),
        ({}, 2),
        ({"num_parallel_workers": 2}, 0),
        ({"num_parallel_workers": 2}, 2),
        ({"num_parallel_workers": 2, "executor": "thread"}, 0),
    ],
)
def test_ctrl_c_while_user_code_spins(script, options, prefetch):
    program = script(SPINNING, options, prefetch, start_new_session=True)
    pids = {int(program.stdout.readline()) for _ in range(options.get("num_parallel_workers", 1))}
    os.killpg(program.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in program.communicate(timeout=30)[1]
    wait_until_gone(pids)


def test_no_worker_outlives_a_killed_program(script):
    program = script(SPINNING, {"num_parallel_workers": 2}, 0)
    pids = [int(program.stdout.readline()) for _ in range(2)]
    program.kill()
    wait_until_gone(pids)


def test_exit_with_live_iterators(script):
    program = script("""
        ds = from_arrays({"v": np.arange(10**6)}).shuffle().repeat()
        mapped = ds.map(lambda v: os.getpid(), "v", num_parallel_workers=2).batch(8).prefetch()
        iterators = [iter(mapped), iter(ds.batch(10**5))]
        print([next(iterator)["v"][0] for iterator in iterators][0])
    """)
    pid, errors = program.communicate(timeout=60)
    assert (program.returncode, errors) == (0, "")
    wait_until_gone([int(pid)])


def test_a_fork_while_iterating_leaves_both_with_the_rest(script):
    program = script("""
        ds = from_arrays({"v": np.arange(4000)}).shuffle()
        iterator = iter(ds.map(lambda v: v, "v", num_parallel_workers=2).batch(100).prefetch())
        total = next(iterator)["v"].sum()
        child = os.fork()
        total += sum(batch["v"].sum() for batch in iterator)
        if child:
            os.wait()
        print(total)
    """)
    assert program.communicate(timeout=60)[0].split() == [str(sum(range(4000)))] * 2


def test_close_stops_a_generator():
    closed = []

    def endless():
        try:
            while True:
                yield (1,)
        finally:
            closed.append(True)

    with iter(GeneratorDataset(endless, ["v"]).prefetch()) as iterator:
        next(iterator)
    assert closed and next(iterator, None) is None


def test_workers_see_the_programs_modules_folder_and_environment_as_they_are(script, tmp_path):
    (tmp_path / "helper.py").write_text("SCALE = 1\ndef scale(v):\n    return v * SCALE\n")
    program = script("""
        import helper

        def describe(v):
            return f"{helper.scale(v)},{os.getenv('STAGE')},{os.path.basename(os.getcwd())}"

        ds = from_arrays({"v": [1] * 9}).map(describe, "v", num_parallel_workers=2)
        for helper.SCALE, name in [(10, "a"), (20, "b")]:
            os.mkdir(name), os.chdir(name), os.environ.update(STAGE=name)
            print(*set(ds.to_arrays()["v"]))
    """)
    assert program.communicate() == ("10,a,a\n20,b,b\n", "")


@pytest.mark.parametrize("method", ["random_map", "random_map_batches"])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_function_with_no_place_for_the_generator_is_told_so(method, workers):
    rows = getattr(from_arrays({"v": [1]}), method)(lambda v: v, "v", num_parallel_workers=workers)
    with pytest.raises(UserCodeError, match=r"2 arguments.*the last .* Generator") as caught:
        list(rows)
    assert "Traceback" not in str(caught.value)


def test_a_function_without_python_code_shows_no_traceback():
    with pytest.raises(UserCodeError, match=r"invalid literal.*'x'$"):
        list(from_arrays({"v": ["x"]}).map(int, "v"))
