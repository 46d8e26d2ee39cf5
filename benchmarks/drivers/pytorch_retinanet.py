"""yhenon/pytorch-retinanet at 0348a9d: its anchors and focal loss, behind a small pyramid."""

import torch
import torch.nn.functional as F
from retinanet.anchors import Anchors
from retinanet.losses import FocalLoss
from torch import nn


class Detector(nn.Module):
    """As the repository's `ResNet.forward`, whose widths are fixed."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 32, 8, stride=8)
        self.classes, self.boxes = nn.Conv2d(32, 9 * 5, 3, padding=1), nn.Conv2d(32, 9 * 4, 3, padding=1)
        self.anchors, self.loss = Anchors(), FocalLoss()

    def forward(self, images, annotations):
        levels = [self.stem(images).relu()]
        for _ in range(4):
            levels.append(F.avg_pool2d(levels[-1], 2))
        classes = torch.cat([self.classes(each).permute(0, 2, 3, 1).reshape(2, -1, 5) for each in levels], 1)
        boxes = torch.cat([self.boxes(each).permute(0, 2, 3, 1).reshape(2, -1, 4) for each in levels], 1)
        return self.loss(classes.sigmoid(), boxes, self.anchors(images), annotations)


def annotation(count):
    corner = torch.rand(count, 2) * 64
    return torch.cat([corner, corner + torch.rand(count, 2) * 40 + 24, torch.randint(5, (count, 1))], 1)


torch.manual_seed(0)
model = Detector()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
for _ in range(6):
    per_image = [annotation(count) for count in torch.randint(2, 15, (2,)).tolist()]
    annotations = nn.utils.rnn.pad_sequence(per_image, batch_first=True, padding_value=-1)
    classification, regression = model(torch.randn(2, 3, 128, 128), annotations)
    loss = classification.mean() + regression.mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
