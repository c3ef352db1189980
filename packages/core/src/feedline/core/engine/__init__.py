"""What runs a pipeline: nodes and readers, the driver, and the iterator that users hold."""
