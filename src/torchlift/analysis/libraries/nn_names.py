"""What the layers and functions of `torch.nn` do. A tuple holds the starts or the ends of names."""

from torchlift.analysis.libraries.words import words

#: Layers that give their output together with a state or with weights.
PAIR_LAYERS = words("RNN GRU LSTM LSTMCell MultiheadAttention")
SAME_DTYPE_LAYERS = words("Sequential Identity Flatten Dropout ReLU MaxPool2d MaxPool1d ZeroPad2d Upsample")
SAME_RANK_LAYERS = ("Linear", "Conv", "BatchNorm", "Dropout", "ReLU", "LeakyReLU", "Tanh", "Sigmoid")
#: Their first two arguments are numbers.
SIZED_LAYERS = ("Linear", "Conv", "Embedding", "BatchNorm", "LSTM", "GRU", "RNN")

LAYER_SIZES = words("in_features out_features in_channels out_channels num_features hidden_size")
#: Of the types that PyTorch code meets, only modules have these.
MODULE_ONLY_METHODS = words("parameters named_parameters modules named_modules children")
#: Beside the conversions, these return the module that they are called on.
CHAINING_METHODS = words("eval train apply requires_grad_")

SAME_DTYPE_FUNCTIONS = words("pad one_hot interpolate unfold pixel_shuffle")
SAME_RANK_FUNCTIONS = ("dropout", "linear")
LOSS_FUNCTIONS = ("_loss", "cross_entropy", "_with_logits", "kl_div")
#: These may return their input itself, or a view of it.
SHARING_LAYERS = ("Identity", "Dropout", "AlphaDropout", "Flatten", "Unflatten")
SHARING_FUNCTIONS = words("dropout dropout2d pad")


def is_layer_tensor(attribute: str) -> bool:
    """`weight`, `bias` and the running statistics, and a recurrent layer's `weight_ih_l0` and its like."""
    if not attribute.startswith(("weight", "bias", "running_mean", "running_var")):
        return False
    suffix = attribute.partition("_")[2]
    return not suffix or suffix.startswith(("ih", "hh", "mean", "var"))
