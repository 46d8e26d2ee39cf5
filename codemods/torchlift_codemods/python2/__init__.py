"""Python 2 to 3."""
