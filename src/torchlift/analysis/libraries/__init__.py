"""What the names in PyTorch and NumPy do."""
