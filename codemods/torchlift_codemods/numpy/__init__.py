"""NumPy functions applied to tensors."""
