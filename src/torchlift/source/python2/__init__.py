"""Python 2's syntax. Only `grammar` and the modules that read its tree import fissix, and only when a file needs it."""
