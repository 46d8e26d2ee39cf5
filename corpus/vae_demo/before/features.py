import numpy as np
import torch


def standardise(table: torch.Tensor):
    """Gives each column mean zero and deviation one. A constant column must not divide by zero."""
    deviation = table.std(dim=0, keepdim=True)
    deviation[deviation < 1e-6].fill_(1.0)
    return (table - table.mean(dim=0, keepdim=True)) / deviation


def observed_error(estimate: torch.Tensor, truth: torch.Tensor):
    """Mean absolute error, where a zero in the truth means that nothing was measured."""
    observed = truth != 0
    error = (estimate - truth).float().masked_fill(1 - observed, 0.0)
    return np.mean(np.abs(error))
