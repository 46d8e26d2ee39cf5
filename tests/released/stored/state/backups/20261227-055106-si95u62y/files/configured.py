import numpy as np
import torch
import torch.nn.functional as F
from torch.autograd import Variable


def selected(x: torch.Tensor, values):
    x[x < 0].zero_()
    return Variable(x), torch.FloatTensor(values)


def not_selected(x: torch.Tensor):
    return np.sum(torch.ones(3))


def ignored(x: torch.Tensor):
    return x.data * 2


def dated(x: torch.Tensor):
    return F.interpolate(x, scale_factor=2, mode="bilinear")


def distance(a: torch.Tensor, b):
    return torch.abs(a) ** 0.5, torch.sum(a, 0), torch.exp(input=a)
