"""davidmrau/mixture-of-experts at f662999."""

import torch
import torch.nn.functional as F
from moe import MoE

torch.manual_seed(0)
model = MoE(input_size=128, output_size=10, num_experts=4, hidden_size=64, k=2)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(6):
    x, y = torch.rand(256, 128), torch.randint(10, (256,))
    scores, balance = model(x)
    loss = F.cross_entropy(scores, y) + balance
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
