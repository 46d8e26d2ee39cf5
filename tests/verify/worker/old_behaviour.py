"""One function for each old rule, as its time would have written it. Run as a script, it prints what each gives."""

import argparse
import json
import sys
import warnings

import torch
import torch.nn.functional as F
from torch.autograd import Variable

TABLE = torch.tensor([[1.0, 3.0], [5.0, 7.0], [0.0, 2.0]])


def kept_dimension():
    square = TABLE[:2]
    return (TABLE - TABLE.mean(1).abs().expand_as(TABLE)).tolist(), (square - square.mean(1).expand_as(square)).tolist()


def flat_dot():
    return TABLE[:1].dot(TABLE[1:2]).item()


def implicit_dimension():
    return torch.nn.Softmax()(torch.zeros(2, 1, 1)).view(-1).tolist()


def scalar_index():
    return TABLE.sum().data[0], TABLE.sum().numpy()[0]


def scalar_as_vector():
    return torch.cat([TABLE.sum(), TABLE.max()]).tolist()


def padded_cat():
    return torch.cat([TABLE[:1, :, None], TABLE[1:2]]).size()


def number_as_key():
    return {0: "a", 1: "b"}.get(TABLE[0].argmax())


def number_as_text():
    return str(TABLE[0].argmax())


def number_in_json():
    return json.dumps([TABLE.sum()])


def variable_type():
    return type(Variable(TABLE)) == Variable  # noqa: E721


def pointwise_loss():
    return F.l1_loss(TABLE[:, :1], TABLE[:, 1]).item()


def upsampling_corners():
    return F.interpolate(torch.tensor([[[0.0, 3.0]]]), size=4, mode="linear").view(-1).round().tolist()


def float_arange():
    return torch.arange(4).view(2, 2).mean().item()


def idle_dropout():
    return F.dropout(torch.ones(50), 0.9).tolist() == [1] * 50


def byte_masks():
    return TABLE[0].masked_fill(1 - (TABLE[0] > 2), 9).tolist()


def sampling_corners():
    return F.grid_sample(TABLE[None, None], torch.ones(1, 1, 1, 2)).item()


def contiguous_result():
    return (TABLE.t() > 2).view(-1).long().tolist()


def integer_division():
    count = torch.tensor([7, -7])
    halves = (count / 2).tolist()
    count /= 3
    return halves, count.tolist()


def recomputed_scale():
    return F.interpolate(torch.arange(5.0)[None, None], scale_factor=0.7).view(-1).tolist()


def target_shape():
    return round(F.binary_cross_entropy(torch.tensor([[0.5], [1.0]]), torch.tensor([0.0, 1.0])).item(), 3)


def float_full():
    return torch.full((1,), 1).fill_(0.5).item()


def unchecked_distribution():
    return round(torch.distributions.Bernoulli(0.5).log_prob(torch.tensor(0.3)).item(), 3)


def relu_input():
    weight = torch.tensor([-1.0, 1.0], requires_grad=True)
    out = F.relu(weight)
    out += 3
    out.sum().backward()
    return weight.grad.tolist()


def zeroed_gradients():
    weight = torch.zeros(1, requires_grad=True)
    optimiser = torch.optim.SGD([weight], lr=1, momentum=0.5)
    weight.sum().backward()
    optimiser.step()
    optimiser.zero_grad()
    optimiser.step()
    return weight.item()


def pickled_checkpoint():
    old_format = {} if torch.__version__.startswith("1.1.") else {"_use_new_zipfile_serialization": False}
    torch.save(argparse.Namespace(width=3), "options.pt", **old_format)
    torch.save(torch.nn.Linear(2, 1), "model.pt")
    return torch.load("options.pt").width, torch.load("model.pt").in_features


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({name: globals()[name]() for name in sys.argv[1:]}))
