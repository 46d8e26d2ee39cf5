"""Holds every row of the table of operators to what torch does."""

from collections import Counter

import pytest
import torch
from operator_samples import DTYPES, results, run, sample, setup, spell, variables

from helpers import ROOT, project_of
from torchlift.analysis.infer.inference import Inference
from torchlift.analysis.libraries.op_info import Form, Gives, Keeps, Spelled, Takes, Tells
from torchlift.analysis.libraries.operators import ROWS
from torchlift.api import Kind, vocabulary

NEEDS_A_GPU = {"cuda", "pin_memory"}
RUNNABLE = [op for op in ROWS if op.name not in NEEDS_A_GPU]
IN_PLACE = (Form.FILL, Form.PARTIAL_FILL, Form.ALTERING)
#: torch tags one overload of each as pointwise, but the method reduces, gives no single tensor, or takes a mask.
NOT_PLAINLY_POINTWISE = {"max", "min", "equal", "frexp", "where", "masked_fill"}


def each_row(where=lambda op: True, rows=RUNNABLE):
    """Makes one test of a check on one row, which names every row that fails. A test for each would be slow."""

    def decorate(check):
        def test():
            chosen, failures = list(filter(where, rows)), []
            assert chosen
            for op in chosen:
                try:
                    check(op)
                except Exception as error:
                    failures.append(f"{op.name}: {type(error).__name__}: {error}")
            if failures:
                pytest.fail("\n".join(failures), pytrace=False)

        return test

    return decorate


def tags(name):
    packet = getattr(torch.ops.aten, name, None)
    overloads = packet.overloads() if hasattr(packet, "overloads") else ()
    return {tag for each in overloads for tag in getattr(packet, each).tags}


def first(result):
    return result[0] if isinstance(result, tuple) and not isinstance(result, torch.Size) else result


def tensors(op, **options):
    found = [(given, first(result)) for _, given, result in results(sample(op), **options)]
    return [(given, result) for given, result in found if isinstance(result, torch.Tensor)]


def test_no_operator_has_two_rows():
    assert [name for name, count in Counter(op.name for op in ROWS).items() if count > 1] == []


def test_every_pointwise_method_has_a_row():
    methods = {name.rstrip("_") for name in dir(torch.Tensor) if name[0] != "_" and torch.Tag.pointwise in tags(name)}
    assert len(methods) > 100
    assert methods - vocabulary.TENSOR_METHODS == set()
    assert methods - vocabulary.POINTWISE == NOT_PLAINLY_POINTWISE


@each_row(rows=ROWS)
def test_name(op):
    member = getattr(torch.Tensor, op.name, None)
    assert callable(member) == op.is_method
    assert (member is not None and not callable(member)) == (op.spelled is Spelled.ATTRIBUTE)
    if op.spelled in (Spelled.BOTH, Spelled.FUNCTION):
        assert callable(getattr(torch, op.name))
    if op.spelled is Spelled.FUNCTIONAL:
        assert callable(getattr(torch.nn.functional, op.name))


@each_row(lambda op: op.tells is not Tells.NOTHING, rows=ROWS)
def test_a_telling_name_is_not_shared(op):
    others = [str, list, dict, set, int, float, torch.zeros(0).numpy()]
    if op.tells is Tells.PROOF:
        assert not any(hasattr(each, op.name) for each in others)
    assert hasattr(torch.nn.Module, op.name) == (op.tells is Tells.TENSOR_OR_MODULE)


@each_row()
def test_tags(op):
    found = tags(op.name)
    assert op.random == (torch.Tag.nondeterministic_seeded in found)
    if torch.Tag.reduction in found:
        assert op.form in (Form.REDUCTION, Form.PICKING)
    if torch.Tag.inplace_view in found:
        assert op.form is Form.ALTERING


@each_row(lambda op: op.form in (Form.POINTWISE, Form.MIXING))
def test_pointwise(op):
    """torch tags no alias, such as `arccos`, so this looks at what they compute."""
    _, given, whole = results(sample(op))[0]
    places = [(slice(row, row + 1), slice(column, column + 1)) for row, column in ((0, 1), (2, 0))]
    alone = [run(sample(op), {**given, "x": given["x"][place], "y": given["y"][place]}) for place in places]
    together = [whole[place] for place in places]
    is_local = torch.allclose(torch.cat(alone).double(), torch.cat(together).double(), equal_nan=True)
    assert op.form is (Form.POINTWISE if is_local else Form.MIXING)


@each_row(lambda op: op.gives is not Gives.OTHER)
def test_dtype(op):
    fixed = {Gives.FLOAT64: torch.float64, Gives.INT64: torch.int64, Gives.BOOL: torch.bool}
    found = results(sample(op))
    assert found
    for dtype, _, result in found:
        own, result = getattr(torch, dtype), first(result)
        if op.gives in (Gives.PYTHON_INT, Gives.PYTHON_BOOL):
            assert type(result) is (int if op.gives is Gives.PYTHON_INT else bool)
        elif op.gives in (Gives.FLOAT, Gives.QUOTIENT):
            assert result.is_floating_point()
        elif op.gives is Gives.WIDENED:
            assert result.dtype is (own if own.is_floating_point else torch.int64)
        elif dtype != "bool":  # some operators count with booleans as with integers
            assert result.dtype is fixed.get(op.gives, own)


@each_row(lambda op: op.has_operands and op.gives in (Gives.SAME, Gives.PROMOTED) and op.form not in IN_PLACE)
def test_promotion(op):
    try:
        result = run(sample(op), {**variables("float32"), "y": variables("float64")["y"]})
    except RuntimeError:
        return  # it takes no mixed operands, and then either column is right
    assert result.dtype is (torch.float64 if op.gives is Gives.PROMOTED else torch.float32)


@each_row(lambda op: op.form is not Form.FACTORY and op.form not in IN_PLACE)
def test_aliasing(op):
    def address(tensor):
        return torch.as_tensor(tensor).untyped_storage().data_ptr()

    dtypes = {*DTYPES, vocabulary.CASTS.get(op.name, "bool")}
    found = [(given["x"], first(result)) for _, given, result in results(sample(op), dtypes)]
    shares = any(hasattr(result, "ndim") and address(result) == address(x) for x, result in found)
    assert op.may_alias == shares


@each_row(lambda op: op.form in IN_PLACE and op.gives is not Gives.OTHER)
def test_in_place(op):
    given = variables("float32")
    x, memory = given["x"], given["x"].view(3, 3)
    assert run(sample(op), given) is x
    assert torch.equal(memory, variables("float32")["x"]) == (op.form is Form.ALTERING)


@each_row(lambda op: op.form is not Form.FACTORY and op.gives is not Gives.OTHER and op.form not in IN_PLACE)
def test_differentiability(op):
    for _, _, result in results(sample(op), ["float32"], grad=True):
        assert op.is_differentiable == getattr(first(result), "requires_grad", False)


@each_row(lambda op: op.is_differentiable and not op.may_alias and op.form not in (Form.FACTORY, *IN_PLACE))
def test_saved_result(op):
    error = ""
    for _, result in tensors(op, dtypes=["float32"], grad=True):
        try:
            result.add_(1).sum().backward()
        except RuntimeError as raised:
            error = str(raised)
    is_saved = "modified by an inplace operation" in error
    assert op.saves_result == is_saved


@each_row(lambda op: op.keeps is not Keeps.NOTHING or op.name in vocabulary.SHAPE_KEEPING)
def test_shape(op):
    given, result = tensors(op)[0]
    assert result.dim() == given["x"].dim()
    assert result.shape == given["x"].shape or op.keeps is Keeps.RANK


@each_row(lambda op: op.form in (Form.REDUCTION, Form.PICKING) and op.name != "dist")
def test_place_of_dim(op):
    arguments = ["0.5"] * op.dim_at + ["0"]
    assert first(run(spell(op, ", ".join(arguments)), variables("float32"))).dim() == 1


@each_row(lambda op: op.takes in (Takes.NOTHING, Takes.ONE) and op.is_method)
def test_arity(op):
    assert not results(spell(op, "y" if op.takes is Takes.NOTHING else "y, y"))


@each_row(lambda op: op.name in vocabulary.OPERATIONS and op.name not in ("backward", "cpu"))
def test_data_dependence(op):
    """A tensor on the meta device has a shape but no elements, as the compiler's tensors do."""
    given = results(sample(op))[0][1]
    on_meta = {name: each.to("meta") if isinstance(each, torch.Tensor) else each for name, each in given.items()}
    try:
        run(sample(op), on_meta)
    except (RuntimeError, TypeError):
        assert op.data_dependent, "it needs the elements"
    else:
        assert not op.data_dependent, "it runs without elements"


@each_row(lambda op: op.name in vocabulary.POINTWISE & vocabulary.TOTAL and op.is_differentiable)
def test_a_guarded_operator_is_finite_everywhere(op):
    """An arm of `torch.where` that is not chosen is sent zero gradients, and 0 * inf is NaN."""
    if not results(sample(op), ["float32"]):
        return
    points = torch.tensor([-200.0, -1.0, 0.0, 1.0, 200.0])
    operands = [each.flatten() for each in torch.meshgrid(points, points, indexing="ij")]
    for place, harmless in enumerate(op.harmless):
        if harmless is not None:
            operands[min(place, 1)] = torch.full((25,), float(harmless))  # `y` is every operand but the first
    x, y = (each.clone().requires_grad_() for each in operands)
    result = run(sample(op), {"torch": torch, "x": x, "y": y})
    result.backward(torch.zeros_like(result))
    assert all(each.isfinite().all() for each in (result, x.grad, y.grad) if each is not None)


@each_row()
def test_inference_claims_nothing_that_torch_contradicts(op):
    call = sample(op)
    for dtype, grad in (("float32", True), ("int32", False), ("bool", False), ("uint8", False)):
        for _, _, result in results(call, [dtype], grad):
            project = project_of({"a.py": f"import torch\n{setup(dtype, grad)}print({call})\n"})
            value = Inference(project).value(project.load(ROOT / "a.py").calls["print"][0].args[0])
            if isinstance(result, tuple) and value.element:
                value, result = (value.items or [value.element])[0], result[0]
            if value.may_be(Kind.UNKNOWN):
                continue
            assert value.is_tensor == isinstance(result, torch.Tensor)
            if value.is_tensor:
                loose = "floating" if result.is_floating_point() else "integer"
                assert value.dtype in (None, loose, str(result.dtype).removeprefix("torch.")), dtype
                assert value.rank in (None, result.dim())
                assert value.grad or not result.requires_grad
