"""Asks torch.compile about a function, and describes custom operators for it."""
