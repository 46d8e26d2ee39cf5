"""Runs the original as its own PyTorch did, so that there is something to compare with."""
