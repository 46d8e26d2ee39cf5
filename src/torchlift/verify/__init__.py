"""Runs the old and the new version of each changed function, and judges them. Knows no rule."""
