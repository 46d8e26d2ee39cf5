import numpy as np
import torch
from torch.autograd import Variable


def floor(x: torch.Tensor):
    y = x * 2
    y[y < 0].zero_()
    return y


def breaking(x: torch.Tensor):
    return Variable(torch.ones(1)) * x.nonzero()


def unconfirmed(x: torch.Tensor):
    return x - np.median(x.missing_method() / x)


def rolled_back(x: torch.Tensor):
    return x.relu()
