"""Joining rows of tokens into rows of one length."""
