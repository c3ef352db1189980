"""The first node of a pipeline: tables, streams, and the objects of users."""
