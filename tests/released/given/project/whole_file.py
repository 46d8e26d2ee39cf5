# torchlift: ignore-file
import torch

y = torch.Tensor(1, 2)
