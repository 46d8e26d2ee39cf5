import torch
from torch import nn

from .common import *


class Tagger(nn.Module):
    def __init__(self, width):
        super(Tagger, self).__init__()
        self.width = width
        self.embedding = nn.Embedding(len(VOCABULARY), width)
        self.cell = nn.GRUCell(width, width)
        self.bias = nn.Parameter(torch.empty(width))
        # symmetric, so that no tag is favoured
        nn.init.uniform_(self.bias, -0.5, 0.5)

    def initial_state(self):
        weight = next(self.parameters())
        return weight.new_zeros(1, self.width)

    def forward(self, letters):
        state = self.initial_state()
        for vector in self.embedding(letters):
            state = self.cell(vector.view(1, -1), state)
        return state + self.bias
