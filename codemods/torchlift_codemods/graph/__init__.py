"""What keeps a model from compiling to one graph."""
