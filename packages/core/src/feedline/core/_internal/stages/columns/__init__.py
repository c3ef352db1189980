"""Stages that choose, name and combine columns."""
