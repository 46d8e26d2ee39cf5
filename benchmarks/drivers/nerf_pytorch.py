"""yenchenlin/nerf-pytorch at 63a5a63: `render_rays`, with a coarse and a fine network."""

import torch
import torch.nn.functional as F
from stand_ins import stand_in

stand_in("cv2", "imageio", "matplotlib", "matplotlib.pyplot", "tqdm")
from run_nerf import render_rays, run_network  # noqa: E402
from run_nerf_helpers import NeRF, get_embedder  # noqa: E402

torch.manual_seed(0)
embed, channels = get_embedder(4)
embed_views, view_channels = get_embedder(2)
coarse = NeRF(D=2, W=32, input_ch=channels, input_ch_views=view_channels, skips=[0], use_viewdirs=True)
fine = NeRF(D=2, W=32, input_ch=channels, input_ch_views=view_channels, skips=[0], use_viewdirs=True)
optimizer = torch.optim.Adam([*coarse.parameters(), *fine.parameters()], lr=5e-4)


def query(inputs, views, network):
    return run_network(inputs, views, network, embed, embed_views)


for _ in range(6):
    directions = F.normalize(torch.randn(128, 3), dim=1)
    rays = torch.cat([torch.randn(128, 3), directions, torch.tensor([2.0, 6.0]).expand(128, 2), directions], 1)
    colours = torch.rand(128, 3)
    out = render_rays(rays, coarse, query, 16, perturb=1.0, N_importance=16, network_fine=fine, raw_noise_std=1.0)
    loss = F.mse_loss(out["rgb_map"], colours) + F.mse_loss(out["rgb0"], colours)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
