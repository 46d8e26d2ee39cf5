"""Where torch's names live, and what those do that are neither operators nor layers."""

from torchlift.analysis.libraries.dtypes import TENSOR_TYPES
from torchlift.analysis.libraries.numpy_names import NUMPY_BUILDERS, NUMPY_REDUCTIONS
from torchlift.analysis.libraries.op_info import Form
from torchlift.analysis.libraries.operators import names_of
from torchlift.analysis.libraries.words import words

#: Other paths to the same thing.
SAME_AS = {
    "torch.autograd.variable.Variable": "torch.autograd.Variable",
    "torch.autograd.function.Function": "torch.autograd.Function",
    "torch.autograd.no_grad": "torch.no_grad",
    "torch.autograd.set_grad_enabled": "torch.set_grad_enabled",
    "torch.nn.parameter.Parameter": "torch.nn.Parameter",
    "torch.nn.modules.Module": "torch.nn.Module",
    "torch.nn.modules.module.Module": "torch.nn.Module",
    "torch.nn.functional.Variable": "torch.autograd.Variable",
    "torch.functional.F": "torch.nn.functional",
    "torch.tensor.Tensor": "torch.Tensor",
    "torch.torch": "torch",
    "torch.utils.data.dataloader.DataLoader": "torch.utils.data.DataLoader",
}
#: What `from module import *` is known to bring.
STAR_EXPORTS = {
    "torch.autograd": words("Variable Function grad"),
    "torch": names_of(Form.FACTORY, Form.LIKE_FACTORY).union(TENSOR_TYPES, words("Tensor from_numpy cat stack"))
    - {"range"},
    "numpy": (NUMPY_BUILDERS | NUMPY_REDUCTIONS) - words("min max"),
    "torch.nn": words("Module Parameter Linear Sequential Conv1d Conv2d Conv3d Embedding"),
}

COMPILERS = words("torch.compile torch.jit.script torch.jit.script_method torch.jit.trace")
#: Decorators that keep a function from being compiled.
COMPILER_OPT_OUTS = words("disable ignore unused custom_op")
#: Calls that give back something which behaves like their first argument.
WRAPPERS = words(
    "torch.compile torch.jit.script torch.jit.trace torch.nn.DataParallel torch.nn.parallel.DataParallel "
    "torch.nn.parallel.DistributedDataParallel copy.deepcopy copy.copy"
)
#: Their result may share memory with their first argument.
SHARING_CALLS = words("torch.autograd.Variable torch.nn.Parameter torch.as_tensor torch.from_numpy numpy.asarray")
BACKWARD_CALLS = words("torch.autograd.backward torch.autograd.grad")
#: These do the same whether or not their argument has a graph, and do not keep it.
BLIND_TO_GRADIENTS = words("torchvision.utils.save_image torch.is_tensor torch.nn.Parameter")
PURE_FUNCTIONS = words("torch.cuda.is_available torch.device torch.is_tensor torch.Size torch.from_numpy")
#: What `torch.ops` holds beside custom operators.
BUILT_IN_NAMESPACES = words("aten prim prims quantized load_library")
