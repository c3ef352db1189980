"""Stages with several inputs."""
