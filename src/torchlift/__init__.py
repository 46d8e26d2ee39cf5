"""Moves old PyTorch code to today's PyTorch. The public Python API is `torchlift.api`, for writing rules."""

__version__ = "0.2.0"
