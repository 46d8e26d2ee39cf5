"""A small variational autoencoder, written as in 2017."""
import torch
import torch.nn as nn
from torch.autograd import Variable


class VAE(nn.Module):
    def __init__(self, features, latent, use_cuda=False):
        super(VAE, self).__init__()
        self.use_cuda = use_cuda
        self.encoder = nn.Linear(features, 2 * latent)
        self.decoder = nn.Linear(latent, features)
        self.decoder.weight.data.normal_(0, 0.02)
        self.decoder.bias.data.fill_(0)

    def sample(self, mean, log_variance):
        spread = log_variance.mul(0.5).exp()
        if self.use_cuda:
            noise = torch.cuda.FloatTensor(spread.size()).normal_()
        else:
            noise = torch.FloatTensor(spread.size()).normal_()
        noise = Variable(noise)
        return mean + noise * spread

    def forward(self, x):
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        return self.decoder(self.sample(mean, log_variance)), mean, log_variance
