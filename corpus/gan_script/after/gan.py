"""A Wasserstein GAN on made-up points, all in one script."""
import argparse

import numpy as np
import torch as t
import torch.nn as nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--latent", type=int, default=3)
parser.add_argument("--clip", type=float, default=0.05)
options = parser.parse_args()

cuda = t.cuda.is_available()
device = t.device("cuda" if cuda else "cpu")


def initialise(layer):
    if isinstance(layer, nn.Linear):
        nn.init.uniform_(layer.weight, -0.1, 0.1)
        nn.init.zeros_(layer.bias)


t.manual_seed(0)
np.random.seed(0)
generator = nn.Sequential(nn.Linear(options.latent, 8), nn.ReLU(), nn.Linear(8, 2)).apply(initialise)
critic = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1)).apply(initialise)
if cuda:
    generator.cuda()
    critic.cuda()
generator_step = t.optim.SGD(generator.parameters(), lr=0.1)
critic_step = t.optim.SGD(critic.parameters(), lr=0.1)

for points, in DataLoader(TensorDataset(t.randn(32, 2) + 3), batch_size=8):
    real = points.to(device, t.float32)
    noise = t.as_tensor(np.random.normal(0, 1, (points.size(0), options.latent)), dtype=t.float32, device=device)
    target = t.ones(points.size(0), 1, device=device)

    critic_step.zero_grad()
    critic_loss = (critic(generator(noise).detach()) - critic(real)).mean()
    critic_loss.backward()
    critic_step.step()
    for weight in critic.parameters():
        with t.no_grad():
            weight.clamp_(-options.clip, options.clip)

    generator_step.zero_grad()
    generator_loss = (target - critic(generator(noise))).mean()
    generator_loss.backward()
    generator_step.step()
    print("%.6f %.6f" % (critic_loss.item(), generator_loss.item()))
