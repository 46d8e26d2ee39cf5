"""Which code was written for Python 2."""
