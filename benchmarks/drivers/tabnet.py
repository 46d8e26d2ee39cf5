"""dreamquark-ai/tabnet at 2c0c4eb, with its default of no categorical columns."""

import torch
import torch.nn.functional as F
from pytorch_tabnet.tab_network import TabNet

torch.manual_seed(0)
model = TabNet(16, 3, n_steps=2, n_independent=1, n_shared=1, group_attention_matrix=torch.eye(16))
optimizer = torch.optim.Adam(model.parameters(), lr=2e-2)
for _ in range(6):
    x, y = torch.randn(256, 16), torch.randint(3, (256,))
    scores, sparsity = model(x)
    loss = F.cross_entropy(scores, y) - 1e-3 * sparsity
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
