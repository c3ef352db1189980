"""The `feedline` command."""

from feedline.cli._app import main

__all__ = ["main"]
