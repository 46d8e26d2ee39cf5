"""Writes lost on an indexed copy, and masks from the time when they were bytes."""
