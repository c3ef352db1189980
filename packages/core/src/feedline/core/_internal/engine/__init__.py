"""Running a pipeline: the driver, its thread pool, and the iterators that users hold."""
