"""Stages that turn rows into batches, and back."""
