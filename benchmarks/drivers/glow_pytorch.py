"""rosinality/glow-pytorch at 97081ff."""

import numpy as np
import torch
from model import Glow

torch.manual_seed(0)
np.random.seed(0)
model = Glow(3, n_flow=1, n_block=2)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
for _ in range(6):
    log_p, log_det, _ = model(torch.rand(4, 3, 16, 16) - 0.5)
    loss = -(log_p + log_det).mean() / (3 * 16 * 16)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
