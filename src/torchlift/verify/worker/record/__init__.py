"""Runs inside the user's own command, and saves what its functions are called with."""
