import torch


class Clip(torch.autograd.Function):
    def forward(self, x):
        return x.clone()

    def backward(self, grad):
        return grad.clamp(-1, 1)


def clip(x: torch.Tensor):
    return Clip()(x)
