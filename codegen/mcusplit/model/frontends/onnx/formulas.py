"""ONNX's functions of one value, written in the graph's own operators. In int8 each becomes one table."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mcusplit.ir.graph import Tensor
from mcusplit.ir.graph.sketch import Sketch

# erf(x) is within 6e-7 of tanh(x * P(x * x)) up to 4, and is 1 beyond. These are P's, highest first.
_ERF = (-2.8588727e-6, 6.84033393e-5, -5.6321816e-4, -2.63692341e-4, 0.102803472, 1.12837519)


@dataclass(frozen=True)
class Term:
    sketch: Sketch
    tensor: Tensor

    def __call__(self, operator: str, *others: "Term | float", **options: Any) -> "Term":
        operands = (each.tensor if isinstance(each, Term) else each for each in others)
        return Term(self.sketch, self.sketch.apply(operator, self.tensor, *operands, **options))

    def __add__(self, other: "Term | float") -> "Term":
        return self("ADD", other)

    def __sub__(self, other: "Term | float") -> "Term":
        return self("SUB", other)

    def __mul__(self, other: "Term | float") -> "Term":
        return self if other == 1 else self("MUL", other)

    def __truediv__(self, other: "Term") -> "Term":
        return self("DIV", other)

    def inverse(self) -> "Term":
        return Term(self.sketch, self.sketch.apply("DIV", 1, self.tensor))

    def clipped(self, low: float, high: float) -> "Term":
        return self("MAXIMUM", low)("MINIMUM", high)

    def only_above(self, bound: float) -> "Term":
        """Zero elsewhere."""
        holds = self.sketch.compare("GREATER", self.tensor, bound)
        zero = self.sketch.constant(0, self.tensor.dtype)
        return Term(self.sketch, self.sketch.select(holds, self.tensor, zero))


def _erf(x: Term) -> Term:
    x = x.clipped(-4, 4)
    square = x * x
    factor = square * _ERF[0]
    for coefficient in _ERF[1:-1]:
        factor = (factor + coefficient) * square
    return (x * (factor + _ERF[-1]))("TANH")


def _elu(x: Term, alpha: float = 1) -> Term:
    return x("ELU") if alpha == 1 else x("RELU") + x("MINIMUM", 0)("ELU") * alpha


def _softplus(x: Term) -> Term:
    """In the form that cannot overflow."""
    return x("RELU") + ((x("ABS") * -1)("EXP") + 1)("LOG")


def _shrink(x: Term, bias: float = 0, lambd: float = 0.5) -> Term:
    size = x("ABS").only_above(lambd)
    return (size - size("SIGN") * bias) * x("SIGN")


def _celu(x: Term, alpha: float = 1) -> Term:
    return x("RELU") + (x("MINIMUM", 0) * (1 / alpha))("ELU") * alpha


def _gelu(x: Term, approximate: str = "none") -> Term:
    return x("GELU", approximate=approximate == "tanh")


def _hard_sigmoid(x: Term, alpha: float = 0.2, beta: float = 0.5) -> Term:
    return (x("MUL", 6 * alpha) + 6 * beta)("RELU6") * (1 / 6)


def _leaky_relu(x: Term, alpha: float = 0.01) -> Term:
    return x("LEAKY_RELU", alpha=alpha)


def _selu(x: Term, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Term:
    return _elu(x, alpha) * gamma


def _swish(x: Term, alpha: float = 1) -> Term:
    return x * (x * alpha)("LOGISTIC")


def _thresholded(x: Term, alpha: float = 1) -> Term:
    return x.only_above(alpha)


def _operator(name: str) -> Callable[[Term], Term]:
    return lambda x: x(name)


_SAME_NAMES = (
    *("Abs", "Ceil", "Cos", "Exp", "Floor", "Log", "Neg", "Relu", "Round", "Sign", "Sin", "Sqrt"),
    "Tanh",
)
# After the value come the node's settings, with ONNX's defaults.
FORMULAS: dict[str, Callable[..., Term]] = {
    **{name: _operator(name.upper()) for name in _SAME_NAMES},
    "Celu": _celu,
    "Elu": _elu,
    "Erf": _erf,
    "Gelu": _gelu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": _operator("HARD_SWISH"),
    "LeakyRelu": _leaky_relu,
    "Mish": lambda x: x * _softplus(x)("TANH"),
    "Reciprocal": Term.inverse,
    "Selu": _selu,
    "Shrink": _shrink,
    "Sigmoid": _operator("LOGISTIC"),
    "Softplus": _softplus,
    "Softsign": lambda x: x / (x("ABS") + 1),
    "Swish": _swish,
    "Tan": lambda x: x("SIN") / x("COS"),
    "ThresholdedRelu": _thresholded,
}


def computed(formula: Callable[..., Term], x: Term, settings: Mapping[str, Any]) -> Term:
    """Old operator sets have settings that change nothing."""
    names = inspect.signature(formula).parameters
    return formula(x, **{name: value for name, value in settings.items() if name in names})
