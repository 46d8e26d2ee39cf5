from torch import nn

from .common import *


class Tagger(nn.Module):
    def __init__(self, width):
        super(Tagger, self).__init__()
        self.width = width
        self.embedding = nn.Embedding(len(VOCABULARY), width)
        self.cell = nn.GRUCell(width, width)
        self.bias = nn.Parameter(torch.Tensor(width))
        self.bias.data.uniform_(-0.5,  # symmetric, so that no tag is favoured
                                0.5)

    def initial_state(self):
        weight = next(self.parameters()).data
        return Variable(weight.new(1, self.width).zero_())

    def forward(self, letters):
        state = self.initial_state()
        for vector in self.embedding(letters):
            state = self.cell(vector.view(1, -1), state)
        return state + self.bias
