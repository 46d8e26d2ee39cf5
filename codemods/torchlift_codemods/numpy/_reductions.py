"""NumPy's reductions, spelled for tensors with NumPy's meaning."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from torchlift.api import Code, Context, Kind, Value, code, literal, vocabulary

#: These raise on a tensor in eager mode.
RAISING = vocabulary.words("mean sum prod std var min max amin amax any all")
#: These give a tensor back. All the others give a NumPy value.
KEEPING_TYPE = vocabulary.words("argmin argmax cumsum cumprod ptp")
NEEDING_FLOATS = vocabulary.words(
    "mean std var average linalg.norm median percentile quantile nanmean nanstd nanvar nanmedian nanpercentile "
    "nanquantile nanmax nanmin"
)

#: NumPy adds halves up as halves in these, and so gives infinity where torch does not.
OVERFLOWING = vocabulary.words("linalg.norm nanmean nanstd nanvar")

_PLAIN = ("a", "axis", "dtype", "out", "keepdims")
_WITH_DDOF = ("a", "axis", "dtype", "out", "ddof", "keepdims", "correction")
_NO_DTYPE = ("a", "axis", "out", "keepdims")
_WITH_Q = ("a", "q", "axis", "out", "overwrite_input", "method", "keepdims", "interpolation")
PARAMETERS = {
    **dict.fromkeys(vocabulary.words("mean sum prod nanmean nansum cumsum cumprod"), _PLAIN),
    **dict.fromkeys(vocabulary.words("std var nanstd nanvar"), _WITH_DDOF),
    **dict.fromkeys(vocabulary.words("min max amin amax any all argmin argmax ptp nanmax nanmin"), _NO_DTYPE),
    **dict.fromkeys(vocabulary.words("percentile quantile nanpercentile nanquantile"), _WITH_Q),
    **dict.fromkeys(["median", "nanmedian"], ("a", "axis", "out", "overwrite_input", "keepdims")),
    "average": ("a", "axis", "weights", "returned", "keepdims"),
    "count_nonzero": ("a", "axis", "keepdims"),
    "linalg.norm": ("x", "ord", "axis", "keepdims"),
}
_QUANTILES = ("median", "percentile", "quantile", "nanmax", "nanmin")
_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")


class NoSpelling(Exception):
    """Names the argument that torch has no counterpart for."""


@dataclass
class Reduction:
    name: str
    #: The arguments that are neither absent nor at their default.
    given: dict[str, ast.expr]
    value: Value
    context: Context
    #: Its function has made sure that it is not empty.
    has_elements: bool = False

    @property
    def repeats_operand(self) -> bool:
        several = "q" in self.given and not self.context.value(self.given["q"]).only(Kind.NUMBER)
        return self.name in ("ptp", "nanstd", "nanvar") or several or self._is_median_of_selection

    @property
    def is_scalar(self) -> bool:
        return not self.given.keys() & {"axis", "keepdims"}

    @property
    def gives_float(self) -> bool:
        if self.name in ("nanmax", "nanmin", "nansum"):
            return self.value.is_floating
        return self.name in NEEDING_FLOATS

    @property
    def is_quantile(self) -> bool:
        """Whether it is spelled with `quantile`, which takes no halves."""
        return self.name.endswith(_QUANTILES)

    @property
    def _is_median_of_selection(self) -> bool:
        return self.name == "median" and self.value.selected and not self._options() and not self.has_elements

    def shared(self, x: ast.expr | Code) -> Code | None:
        """The spelling that means the same for a tensor and an array, if there is one."""
        name, axis = self.name.removeprefix("a") if self.name in ("amin", "amax") else self.name, self.given.get("axis")
        if not self.given.keys() <= {"axis", "keepdims"} or (axis is None and "keepdims" in self.given):
            return None
        options = [code(f"{key}=$value", value=node) for key, node in self.given.items()]
        is_one_axis = axis is not None and self.context.value(axis).is_int
        if name.startswith("arg") and self.value.dtype == "bool":
            return None
        if name == "count_nonzero":
            return code("($x != 0).sum($options)", x=x, options=options)
        is_shared = name == "sum" or (name == "mean" and self.value.is_floating)
        is_shared |= axis is None and name in ("min", "max", "prod", "any", "all", "argmin", "argmax")
        is_shared |= is_one_axis and name in ("prod", "any", "all", "argmin", "argmax", "cumsum", "cumprod")
        return code(f"$x.{name}($options)", x=x, options=options) if is_shared else None

    def for_tensor(self, x: ast.expr | Code) -> Code:
        """Raises NoSpelling."""
        for unsupported in ("out", "returned", "dtype"):
            if unsupported in self.given:
                raise NoSpelling(unsupported)
        axis = self.given.get("axis")
        if isinstance(axis, ast.Tuple) and not axis.elts:
            raise NoSpelling("axis")
        return self._spelled_apart(x) or self._with_namesake(x)

    def _spelled_apart(self, x: ast.expr | Code) -> Code | None:
        """For the reductions that torch lacks, or has with another meaning."""
        match self.name:
            case "nanstd" | "nanvar":
                return self._nan_spread(x)
            case "min" | "max" | "amin" | "amax":
                return self._extreme(x, self.name[-3:])
            case "ptp":
                if self.value.dtype == "bool":  # NumPy's came back as uint8
                    x = code("$x.byte()", x=x)
                return code("$high - $low", high=self._extreme(x, "max"), low=self._extreme(x, "min"))
            case "average":
                return self._average(x)
            case "linalg.norm":
                order = [code("ord=$ord", ord=self.given["ord"])] if "ord" in self.given else []
                return code("torch.linalg.norm($given)", given=[x, *order, *self._options()])
            case name if name.endswith(_QUANTILES):
                return self._quantile(x)
        return None

    def _with_namesake(self, x: ast.expr | Code) -> Code:
        """The method of the same name, with what it needs to agree with NumPy."""
        match self.name:
            case "std" | "var":
                return self._method(x, self.name, code("correction=$ddof", ddof=self._ddof))
            case "argmin" | "argmax" if self.value.dtype == "bool":
                return self._method(code("$x.int()", x=x), self.name)
            case "any" | "all" if self.value.dtype == "uint8":
                return self._method(code("$x.bool()", x=x), self.name)
            case "count_nonzero" if "keepdims" in self.given:
                return self._method(code("$x != 0", x=x), "sum")
            case "cumsum" | "cumprod" if "axis" not in self.given:
                return code(f"$x.flatten().{self.name}(dim=0)", x=x)
            case "prod" | "cumsum" | "cumprod":
                return self._along_one_axis(x, self.name)
        return self._method(x, self.name)

    @property
    def _ddof(self) -> ast.expr | Code:
        return self.given.get("ddof") or self.given.get("correction") or code("0")

    def _options(self) -> list[Code]:
        renamed = {"axis": "dim", "keepdims": "keepdim"}
        return [code(f"{new}=$value", value=self.given[old]) for old, new in renamed.items() if old in self.given]

    def _method(self, x: ast.expr | Code, method: str, *extra: Code) -> Code:
        options = self._options()
        if "axis" not in self.given and options and method in ("sum", "mean", "nansum", "nanmean"):
            options.insert(0, code("dim=None"))
        return code(f"$x.{method}($options)", x=x, options=[*options, *extra])

    def _extreme(self, x: ast.expr | Code, name: str) -> Code:
        """`.max(dim)` gives indices too."""
        return self._method(x, f"a{name}" if self._options() else name)

    def _along_one_axis(self, x: ast.expr | Code, method: str, *first: ast.expr | Code) -> Code:
        """For the operations that take no tuple of dimensions."""
        axis, keeps = self.given.get("axis"), self.given.get("keepdims")
        if not isinstance(axis, ast.Tuple):
            value = self.context.value(axis) if axis else None
            may_be_other = Kind.SEQUENCE if "quantile" in method else Kind.SEQUENCE | Kind.NONE
            if (value and value.may_be(may_be_other)) or (keeps and not axis and method == "prod"):
                raise NoSpelling("axis")
            named = [each for each in first if isinstance(each, Code) and each.template.startswith("interpolation")]
            return code(
                f"$x.{method}($given)", x=x, given=[*(f for f in first if f not in named), *self._options(), *named]
            )
        axes, count = [literal(each) for each in axis.elts], len(axis.elts)
        if keeps and (literal(keeps) is not True or not all(isinstance(each, int) and each >= 0 for each in axes)):
            raise NoSpelling("axis")
        last = ", ".join(str(place - count) for place in range(count))
        restored = "".join(f".unsqueeze({each})" for each in sorted(axes)) if keeps else ""
        template = f"$x.movedim($axis, ({last},)).flatten({-count}).{method}($given, dim=-1){restored}"
        if restored and first and "q" in self.given and self.repeats_operand:
            raise NoSpelling("keepdims")
        return code(template, x=x, axis=axis, given=first)

    def _quantile(self, x: ast.expr | Code) -> Code:
        if self._is_median_of_selection:
            # Of nothing, NumPy gives NaN and `quantile` raises. These two leave any other median where it is.
            x = code("torch.cat([$x.flatten(), $x.new_tensor([-torch.inf, torch.inf])])", x=x)
        how = self.given.get("method") or self.given.get("interpolation")
        if how is not None and literal(how) not in _INTERPOLATIONS:
            raise NoSpelling("method")
        extra = [code("interpolation=$how", how=how)] if how else []
        if self.name in ("nanmax", "nanmin"):
            fraction: ast.expr | Code = code("1.0" if self.name == "nanmax" else "0.0")
            extra = [code('interpolation="nearest"')]
        else:
            fraction = self._fraction(x)
        return self._along_one_axis(x, "nanquantile" if self.name.startswith("nan") else "quantile", fraction, *extra)

    def _fraction(self, x: ast.expr | Code) -> ast.expr | Code:
        q = self.given.get("q")
        if q is None:
            return code("0.5")
        scale = " / 100" if self.name.endswith("percentile") else ""
        if scale and isinstance(literal(q), int | float):
            return code(repr(round(literal(q) / 100, 12)))
        if self.context.value(q).only(Kind.NUMBER):
            return code(f"$q{scale}", q=q)
        return code(f"torch.as_tensor($q, dtype=$x.dtype, device=$x.device){scale}", x=x, q=q)

    def _nan_spread(self, x: ast.expr | Code) -> Code:
        """The NaNs are zeroed before squaring, or they would reach every gradient."""
        axis = self.given.get("axis")
        mean = code("$x.nanmean(dim=$axis, keepdim=True)", x=x, axis=axis) if axis else code("$x.nanmean()", x=x)
        squares = self._method(code("torch.where($x.isnan(), 0, $x - $mean).square()", x=x, mean=mean), "sum")
        count = self._method(code("~$x.isnan()", x=x), "sum")
        if "ddof" in self.given or "correction" in self.given:
            count = code("$count - $ddof", count=count, ddof=self._ddof)
        template = "($squares / $count).sqrt()" if self.name == "nanstd" else "$squares / $count"
        return code(template, squares=squares, count=count)

    def _average(self, x: ast.expr | Code) -> Code:
        weights, axis = self.given.get("weights"), self.given.get("axis")
        if weights is None:
            return self._method(x, "mean")
        value = self.context.value(weights)
        if not value.is_tensor:
            raise NoSpelling("weights")
        if axis is None or (value.rank is not None and value.rank > 1):
            total = self._method(code("$x * $w", x=x, w=weights), "sum")
            return code("$total / $scale", total=total, scale=self._method(weights, "sum"))
        if "keepdims" in self.given or not self.context.value(axis).is_int:
            raise NoSpelling("weights")
        # Weights are either one for each place along the axis, or shaped like the data.
        moved = (
            code("$w", w=weights)
            if value.rank == 1
            else code("$w.movedim($axis if $w.dim() > 1 else 0, -1)", w=weights, axis=axis)
        )
        return code("($x.movedim($axis, -1) * $w).sum(dim=-1) / $w.sum(dim=-1)", x=x, axis=axis, w=moved)
