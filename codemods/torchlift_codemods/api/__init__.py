"""What PyTorch, NumPy and Python have removed, deprecated or silently changed."""
