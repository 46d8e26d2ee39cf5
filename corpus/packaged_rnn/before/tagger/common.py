import torch
from torch import LongTensor
from torch.autograd import Variable

VOCABULARY = "abcdefgh"


def encode(word):
    return Variable(LongTensor([VOCABULARY.index(letter) for letter in word]))
