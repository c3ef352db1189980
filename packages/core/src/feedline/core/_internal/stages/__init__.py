"""The stages, one to a file, each named after its method."""
