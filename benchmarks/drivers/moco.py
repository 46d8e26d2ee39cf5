"""facebookresearch/moco at 132aea9, with a small encoder, as one process on the CPU."""

import torch
import torch.nn.functional as F
from moco.builder import MoCo
from torch import nn
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.testing._internal.distributed.fake_pg import FakeStore


def encoder(num_classes):
    layers = nn.Conv2d(3, 16, 3, stride=2), nn.BatchNorm2d(16), nn.ReLU(), nn.AdaptiveAvgPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(64, num_classes))


torch.Tensor.cuda = FunctionalTensor.cuda = lambda tensor: tensor  # the compiler traces with the second
torch.distributed.init_process_group("fake", FakeStore(), rank=0, world_size=1)  # it needs no network
torch.manual_seed(0)
model = MoCo(encoder, dim=32, K=1024)
optimizer = torch.optim.SGD(model.parameters(), 0.03, momentum=0.9, weight_decay=1e-4)
for _ in range(6):
    logits, labels = model(torch.randn(32, 3, 32, 32), torch.randn(32, 3, 32, 32))
    loss = F.cross_entropy(logits, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
