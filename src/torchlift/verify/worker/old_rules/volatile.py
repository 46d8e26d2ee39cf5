"""`volatile` as it was before PyTorch 0.4: whatever is computed from such a value has no graph, and is volatile too."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..sandbox.devices import tensors_in

_MARK = "_torchlift_volatile"


class Volatility:
    def __init__(self, is_meant: Callable[[], bool]) -> None:
        #: Asked where code sets the flag, to whatever value. It counts only on the lines of a repair.
        self.is_meant = is_meant

    def install(self) -> None:
        """Before the project is loaded, since it imports the name."""
        real, is_meant = torch.autograd.Variable, self.is_meant

        class Meta(type):
            def __call__(cls, *arguments: Any, volatile: bool = False, **options: Any) -> Any:
                made = real(*arguments, **options)
                setattr(made, _MARK, is_meant() and bool(volatile))
                return made

            def __instancecheck__(cls, value: Any) -> bool:
                return isinstance(value, real)

            def __getattr__(cls, name: str) -> Any:
                return getattr(real, name)

        torch.autograd.Variable = Meta("Variable", (), {})

    def call(self, function: Any, args: Any, kwargs: Any, run: Callable[[], Any]) -> Any:
        """`run` calls the function on these arguments."""
        name = getattr(function, "__name__", "")
        attribute = getattr(getattr(function, "__self__", None), "__name__", "")
        if (name, attribute) == ("__set__", "volatile"):
            setattr(args[0], _MARK, bool(args[1]) and self.is_meant())
            return None
        is_volatile = any(getattr(each, _MARK, False) for each in tensors_in([args, kwargs]))
        if (name, attribute) == ("__get__", "volatile"):
            return is_volatile
        if not is_volatile or (name, attribute) == ("__get__", "data"):
            return run()
        with torch.no_grad():
            result = run()
        for each in tensors_in(result):
            setattr(each, _MARK, True)
        return result
