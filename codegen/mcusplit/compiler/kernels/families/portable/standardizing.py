"""The kernel for layer, RMS, group and instance normalisation."""

from collections.abc import Mapping
from dataclasses import dataclass

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Argument
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.footprints import Footprint, OwnRow
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Bounds, Operand
from mcusplit.compiler.kernels.walk import as_large
from mcusplit.ir.ops.base import ACTIVATION_BOUNDS, Clamp
from mcusplit.ir.ops.standardizing import Standardize


@dataclass(frozen=True)
class StandardizeKernel(Kernel):
    input: Operand
    output: Operand
    positions: int
    groups: int
    depth: int
    centres: bool
    epsilon: float
    clamp: Bounds

    name = "standardize"
    parameters = (takes.output(), takes.source(), *map(takes.constant, ("gains", "offsets")))

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        return OwnRow()

    def work(self, rows: int) -> Terms:
        runs = rows * self.groups * self.positions
        outputs = runs * self.depth
        return {
            "calls": 1,
            "groups": rows * self.groups,
            "runs": runs,
            "outputs": outputs,
            "centred": outputs * self.centres,
        }


@calls.register
def _(layer: Standardize) -> list[Call]:
    source, output = layer.sources[0], layer.output
    rows, positions, groups, depth = layer.shape
    clamp = Bounds.of(Clamp.of(output, *ACTIVATION_BOUNDS[layer.activation]))
    ends = Operand.of(source), Operand.of(output)
    kernel = StandardizeKernel(*ends, positions, groups, depth, layer.centres, layer.epsilon, clamp)
    arguments: Arguments = {
        "output": output,
        "input": source,
        "gains": layer.gains,
        "offsets": layer.offsets,
    }
    return [Call(kernel, rows, arguments, as_large(output, source))]


KERNELS = (StandardizeKernel,)
