"""Starts processes: the workers, and the user's own command. Keeps them from the user's files."""
