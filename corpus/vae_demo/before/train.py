import torch
from torch.autograd import Variable

from features import observed_error, standardise
from model import VAE

torch.manual_seed(0)
table = standardise(torch.randn(64, 8))
model = VAE(8, 2)
optimiser = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(20):
    batch = Variable(table[torch.randperm(64)[:16]])
    estimate, mean, log_variance = model(batch)
    divergence = (mean.pow(2) + log_variance.exp() - log_variance - 1).mean() / 2
    loss = observed_error(estimate, batch) + divergence
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print('final loss %.3f' % loss.data[0])
