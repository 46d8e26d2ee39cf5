"""Rewrite, verify, and keep what holds. Writes nothing."""
