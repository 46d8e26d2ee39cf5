import torch

from tagger.common import encode
from tagger.network import Tagger

torch.manual_seed(0)
print(Tagger(3)(encode("badge")).tolist())
