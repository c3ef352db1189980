"""The stages of a pipeline, one kind to a file."""
