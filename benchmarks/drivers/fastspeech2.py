"""ming024/FastSpeech2 at d4e79eb, with one narrow layer of each kind, and batches as its `Dataset` makes them."""

from pathlib import Path

import numpy as np
import torch
import yaml
from stand_ins import stand_in

stand_in("inflect", "matplotlib", "unidecode")
from model import FastSpeech2, FastSpeech2Loss  # noqa: E402
from transformer import PostNet  # noqa: E402
from utils.tools import pad_1D, pad_2D, to_device  # noqa: E402


def random_batch():
    lengths = np.random.randint(10, 30, 4)
    texts, durations = ([np.random.randint(1, most, each) for each in lengths] for most in (100, 8))
    pitches, energies = ([np.random.randn(each).astype("float32") for each in lengths] for _ in range(2))
    frames = np.array([each.sum() for each in durations])
    mels = pad_2D([np.random.randn(each, 80) for each in frames])
    inputs = np.zeros(4), pad_1D(texts), lengths, max(lengths), mels, frames, max(frames)
    return [], [], *inputs, pad_1D(pitches), pad_1D(energies), pad_1D(durations)


preprocessing = yaml.safe_load(Path("config/LJSpeech/preprocess.yaml").read_text())
config = yaml.safe_load(Path("config/LJSpeech/model.yaml").read_text())
config["transformer"].update(
    encoder_layer=1, decoder_layer=1, encoder_hidden=32, decoder_hidden=32, conv_filter_size=64
)
config["variance_predictor"].update(filter_size=32)
torch.manual_seed(0)
np.random.seed(0)
model, criterion = FastSpeech2(preprocessing, config), FastSpeech2Loss(preprocessing, config)
model.postnet = PostNet(postnet_embedding_dim=32, postnet_n_convolutions=2)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
for _ in range(6):
    batch = to_device(random_batch(), torch.device("cpu"))
    output = model(*(batch[2:]))
    loss = criterion(batch, output)[0]
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(loss.item())
