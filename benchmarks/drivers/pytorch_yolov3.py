"""eriklindernoren/PyTorch-YOLOv3 at 1d621c8: a narrow Darknet with one detection layer, and `compute_loss`."""

import tempfile
from pathlib import Path

import torch
from stand_ins import stand_in

stand_in("imgaug", "torchvision", "tqdm")
from pytorchyolo.models import Darknet  # noqa: E402
from pytorchyolo.utils.loss import compute_loss  # noqa: E402

NET = Path("config/yolov3-tiny.cfg").read_text().partition("[convolutional]")[0]
HALVING = "[convolutional]\nbatch_normalize=1\nfilters=16\nsize=3\nstride=2\npad=1\nactivation=leaky\n"
HEAD = "[convolutional]\nfilters=30\nsize=1\nstride=1\npad=1\nactivation=linear\n"
DETECTION = "[yolo]\nmask=0,1,2\nanchors=10,14,23,27,37,58\nclasses=5\n"

torch.manual_seed(0)
with tempfile.TemporaryDirectory() as folder:
    config = Path(folder, "narrow.cfg")
    config.write_text(NET + HALVING * 3 + HEAD + DETECTION)
    model = Darknet(str(config))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
for _ in range(6):
    count = int(torch.randint(8, 40, ()))
    image_and_class = [torch.randint(4, (count, 1)), torch.randint(5, (count, 1))]
    targets = torch.cat([*image_and_class, torch.rand(count, 2) * 0.6 + 0.2, torch.rand(count, 2) * 0.3 + 0.05], 1)
    outputs = model(torch.rand(4, 3, 96, 96))
    loss, _ = compute_loss(outputs, targets, model)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
