"""`Variable`, typed constructors, `.data` and the device handling of PyTorch before 0.4."""
