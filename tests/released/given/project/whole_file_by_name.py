# torchlift: ignore-file[masks]
import torch

reported = torch.Tensor(1, 2)
reported[reported < 0].zero_()
