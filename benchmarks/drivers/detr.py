"""facebookresearch/detr at 29901c5: `SetCriterion` and its matcher, behind two small heads."""

import torch
from stand_ins import stand_in
from torch import nn


def box_area(boxes):
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


stand_in("PIL", "torchvision", "torchvision.models._utils", __version__="0.20")
stand_in("torchvision.ops.boxes", box_area=box_area)
from models.detr import MLP, SetCriterion  # noqa: E402
from models.matcher import HungarianMatcher  # noqa: E402


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.classes, self.boxes = nn.Linear(64, 21), MLP(64, 64, 4, 3)

    def forward(self, queries):
        return {"pred_logits": self.classes(queries), "pred_boxes": self.boxes(queries).sigmoid()}


def target(count):
    boxes = torch.cat([torch.rand(count, 2) * 0.6 + 0.2, torch.rand(count, 2) * 0.3 + 0.05], 1)
    return {"labels": torch.randint(20, (count,)), "boxes": boxes}


torch.manual_seed(0)
model = Heads()
weights = {"loss_ce": 1, "loss_bbox": 5, "loss_giou": 2}
criterion = SetCriterion(20, HungarianMatcher(1, 5, 2), weights, 0.1, ["labels", "boxes", "cardinality"])
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for _ in range(6):
    targets = [target(count) for count in torch.randint(2, 15, (2,)).tolist()]
    outputs = model(torch.randn(2, 100, 64))
    losses = criterion(outputs, targets)
    loss = sum(losses[name] * weight for name, weight in weights.items())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
