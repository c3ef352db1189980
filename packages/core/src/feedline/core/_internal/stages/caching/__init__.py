"""Filling a cache: in one pass, or in parts that outlast a process and that several can share."""
