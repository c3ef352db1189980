"""Running user code: in this thread, on threads, in processes or on an executor."""
