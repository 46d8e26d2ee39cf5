"""Finds the step of the user's program, compiles it and times it, inside the program's own process."""
