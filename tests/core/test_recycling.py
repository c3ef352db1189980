import numpy as np

from feedline.core._internal.engine._recycling import recycling


def test_buffers_in_use_are_never_handed_out_again():
    rng, held = np.random.default_rng(0), {}

    def churn():
        for step in range(1500):
            size = int(2 ** rng.uniform(0, 23.5))
            array = np.zeros(size, np.uint8) if step % 2 else np.full(size, 0, np.uint8)
            assert not array.any()
            if step % 5 == 0:
                array.resize(size * 2, refcheck=False)
            array[:] = step % 255 + 1
            old, value = held.get(step % 23, (array, array[0]))
            assert (old == value).all()
            held[step % 23] = array[size // 2 :], array[0]

    recycling(churn)


def test_the_callers_allocator_is_restored():
    name = np._core.multiarray.get_handler_name
    assert (recycling(name), name()) == ("feedline", "default_allocator")
