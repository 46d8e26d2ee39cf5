import torch
from torch.autograd import Variable

VOCABULARY = "abcdefgh"


def encode(word):
    return torch.tensor([VOCABULARY.index(letter) for letter in word], dtype=torch.long)
