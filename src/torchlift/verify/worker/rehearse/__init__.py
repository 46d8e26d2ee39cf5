"""Runs a whole script or training loop for a few steps, the same in both versions."""
