"""The counters of the clock. Every stage of every task calls them, and the GIL guards them."""

from cpython.pythread cimport PyThread_get_thread_ident

from time import perf_counter

cdef enum:
    IN_NO_STAGE = -1


cdef class Stopwatch:
    """While it runs, each moment goes to the highest stage that any thread is in."""

    cdef readonly list seconds
    cdef dict stage_of_thread
    cdef bint is_running
    cdef double since

    def __init__(self):
        self.seconds, self.stage_of_thread = [], {}

    def add_stage(self):
        """Return the number of a new stage."""
        self.seconds.append(0.0)
        return len(self.seconds) - 1

    def forget_threads(self):
        """Start anew, since after a fork the threads that were in a stage never leave it."""
        self.stage_of_thread = {}

    def set_running(self, bint is_running):
        self.charge()
        self.is_running = is_running

    def enter(self, number):
        """Note that this thread is now in stage `number`, and return the one that it was in."""
        thread = PyThread_get_thread_ident()
        self.charge()
        before = self.stage_of_thread.get(thread, IN_NO_STAGE)
        self.stage_of_thread[thread] = number
        return before

    cdef int charge(self) except -1:
        cdef double now = perf_counter()
        cdef Py_ssize_t highest = IN_NO_STAGE, number
        for number in self.stage_of_thread.values():
            highest = max(highest, number)
        if self.is_running and highest != IN_NO_STAGE:
            self.seconds[highest] += now - self.since
        self.since = now
        return 0
