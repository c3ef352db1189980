"""Dividing the rows into parts whose members never change."""
