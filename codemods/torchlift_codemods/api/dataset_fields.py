import ast

from torchlift.api import (
    Context,
    Finding,
    Fix,
    Severity,
    dotted,
    find,
    position,
    replace,
    root_of,
    rule,
    same_tree,
    statement_of,
)
from torchlift_codemods._origins import class_around, lineage, origins, stopped_with
from torchlift_codemods.api._fallbacks import unless_guarded
from torchlift_codemods.api._owners import library_classes

_FIELDS = {"train_data": "data", "test_data": "data", "train_labels": "targets", "test_labels": "targets"}
_WITHOUT = ("CIFAR10", "CIFAR100")
#: These still give the fields, and refuse to set them.
_READ_ONLY = ("MNIST", "FashionMNIST", "KMNIST", "EMNIST")


@rule(ast.Attribute, named=_FIELDS, if_text="CIFAR|MNIST")
@unless_guarded
def api_dataset_fields(node: ast.Attribute, context: Context) -> Finding | None:
    """torchvision's CIFAR and MNIST keep their samples in `data` and `targets`, whichever part they hold.

    `train_data`, `train_labels`, `test_data` and `test_labels` are renamed wherever the file reads or sets them on that
    data set. One that is only set is reported, since the data set no longer looks there.

    Reports:
        def relabelled(labels: list):
            import torchvision
            samples = torchvision.datasets.CIFAR10("data")
            samples.train_labels = labels
            return samples
    """
    kind = _dataset(node, context) if node.attr in _FIELDS else None
    if kind is None:
        return None
    mentions = _mentions(node, context)
    first = [each for each in mentions if statement_of(each) is statement_of(mentions[0])]
    is_set = any(isinstance(each.ctx, ast.Store) for each in mentions)
    if node is not mentions[0] or (kind in _READ_ONLY and not is_set):
        return None
    message = f"`{node.attr}` is `{_FIELDS[node.attr]}` now"
    if kind in _WITHOUT and all(isinstance(each.ctx, ast.Store) for each in first):
        # A subclass that makes the field itself also reads it itself.
        is_own = dotted(node.value) == "self"
        return None if is_own else Finding(f"{message}, so the data set ignores this", Severity.WRONG_RESULT)
    changes = [replace(each, f"$samples.{_FIELDS[node.attr]}", samples=each.value) for each in mentions]
    return Finding(message, Severity.CRASH, Fix(changes))


def _dataset(node: ast.Attribute, context: Context) -> str | None:
    for kind in _WITHOUT:
        if stopped_with(node, f"'{kind}' object has no attribute", context):
            return kind
    if _is_set_by_its_class(node, context):
        return None
    names = [each.rpartition(".") for each in library_classes(node.value, node.attr, context)]
    kinds = sorted(kind for package, _, kind in names if package.startswith("torchvision.datasets"))
    return kinds[0] if kinds and all(each in (*_WITHOUT, *_READ_ONLY) for each in kinds) else None


def _is_set_by_its_class(node: ast.Attribute, context: Context) -> bool:
    """Then the class's own findings decide, and this one waits for them."""
    if dotted(node.value) == "self":
        own = class_around(node)
        classes = lineage(own, context)[1:] if own else []
    else:
        made = (context.project_class(each.func) for each in origins(node.value, context) if isinstance(each, ast.Call))
        classes = [part for each in made if each for part in lineage(each, context)]
    return any(dotted(each) == f"self.{node.attr}" for owner in classes for each in find(owner, ast.Attribute))


def _mentions(node: ast.Attribute, context: Context) -> list[ast.Attribute]:
    """Of the same field of the same data set. They change together, or a write would go where nothing reads."""
    module = root_of(node)
    is_own = dotted(node.value) == "self"
    made = {*origins(node.value, context)}

    def is_same(other: ast.expr) -> bool:
        if is_own:
            return dotted(other) == "self" and class_around(other) is class_around(node)
        found = origins(other, context)
        # What cannot be followed goes by its spelling.
        return not made.isdisjoint(found) or (found == [other] and same_tree(other, node.value))

    return sorted(
        (each for each in find(module, ast.Attribute) if each.attr == node.attr and is_same(each.value)), key=position
    )
