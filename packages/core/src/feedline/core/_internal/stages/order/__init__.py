"""Stages that choose and arrange elements."""
