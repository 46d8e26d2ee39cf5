"""yanx27/Pointnet_Pointnet2_pytorch at eb64fe0: its classifier's three set abstractions, narrower."""

import torch
import torch.nn.functional as F
from models.pointnet2_utils import PointNetSetAbstraction
from torch import nn


class Classifier(nn.Module):
    """As `pointnet2_cls_ssg`, whose sizes are fixed."""

    def __init__(self):
        super().__init__()
        self.first = PointNetSetAbstraction(8, 0.4, 16, 3, [16], group_all=False)
        self.second = PointNetSetAbstraction(4, 0.8, 4, 16 + 3, [32], group_all=False)
        self.third = PointNetSetAbstraction(None, None, None, 32 + 3, [64], group_all=True)
        self.head = nn.Linear(64, 10)

    def forward(self, xyz):
        _, features = self.third(*self.second(*self.first(xyz, None)))
        return F.log_softmax(self.head(features.flatten(1)), -1)


torch.manual_seed(0)
model = Classifier()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(6):
    points, labels = torch.rand(16, 3, 256), torch.randint(10, (16,))
    loss = F.nll_loss(model(points), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
