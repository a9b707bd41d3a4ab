"""Int8 ADD, SUB and MUL, sixteen values at a time along the innermost axis."""

from dataclasses import dataclass, replace

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import Parameter
from mcusplit.compiler.kernels.declaration import Terms
from mcusplit.compiler.kernels.families.pie import access, finishing
from mcusplit.compiler.kernels.families.pie.code import VECTOR_BYTES, Repeat, VectorListing
from mcusplit.compiler.kernels.families.pie.finishing import LANES, Ramping
from mcusplit.compiler.kernels.families.pie.kernels import READ_AHEAD_BYTES
from mcusplit.compiler.kernels.families.pie.ramps import (
    COLUMN_BITS,
    MAX_DIGIT,
    TOP_COLUMN_BITS,
    Stairs,
    find_ramps,
    in_columns,
)
from mcusplit.compiler.kernels.families.pie.routines import VectorRoutine
from mcusplit.compiler.kernels.families.portable import elementwise
from mcusplit.compiler.kernels.families.portable.linear import Linear
from mcusplit.compiler.kernels.folded import Sums, fold_finish
from mcusplit.compiler.kernels.step import Call
from mcusplit.compiler.kernels.structs import Strided
from mcusplit.compiler.kernels.walk import WalkKernel
from mcusplit.ir.graph import Array
from mcusplit.ir.ops.binary import Binary
from mcusplit.ir.ops.finish import Finish

SHORTEST_RUN = 8
PRODUCT_DIGIT_BITS = 2
BROADCAST = 0
"""In place of an operand's unit, where one value serves the whole run."""


@dataclass(frozen=True)
class RunRoutine(VectorRoutine):
    multiplies: bool
    ramping: Ramping
    count: int = 0
    units: tuple[int, ...] = ()
    """Of the left, the right and the output."""

    template = "pie_run"
    parameters = (
        "mcs_source_t stream",
        "mcs_source_t left",
        "uint8_t *output",
        "mcs_source_t right",
    )

    def write(self) -> VectorListing:
        whole, rest = divmod(self.count, LANES)
        last = self._vector(rest) if rest else []
        return VectorListing([*finishing.START, Repeat(whole, self._vector(LANES)), *last])

    def _vector(self, count: int) -> list[str]:
        lines = [f"addi a8, a2, {finishing.HEAD_BYTES}"]
        for target, pointer, unit in zip(("q3", "q6"), ("a3", "a5"), self.units, strict=False):
            is_one = unit == BROADCAST
            lines += (
                [f"ee.vldbc.8 {target}, {pointer}"]
                if is_one
                else access.load(target, pointer, count, unit)
            )
        lines += [*finishing.FILL_STREAM, *self.ramping.shifts]
        lines += self._products() if self.multiplies else self._sums()
        first, second = ("q3", "q2") if self.multiplies else ("q2", "q3")
        lines += [*finishing.clamped(first, second, "q4", "q5"), f"ee.vunzip.8 {first}, {second}"]
        return lines + access.store(first, count, self.units[-1])

    def _sums(self) -> list[str]:
        """The digits are the two operands, times 256."""
        lines = ["ee.zero.q q2", "ee.zero.q q5", "ee.vzip.8 q2, q3", "ee.vzip.8 q5, q6"]
        ramp = self.ramping.ramp
        return lines + ramp("q2", "q2", "q5", "q4") + ramp("q3", "q3", "q6", "q4")

    def _products(self) -> list[str]:
        """Each half's constants open with the two zero points, negated, and the low digit's mask."""
        lines = ["ee.zero.q q4", "ee.vcmp.lt.s8 q2, q3, q4", "ee.vcmp.lt.s8 q5, q6, q4"]
        lines += ["ee.vzip.8 q3, q2", "ee.vzip.8 q6, q5"]
        again = "\nee.vld.128.ip {w}, a8, 16"
        for left, right in (("q3", "q6"), ("q2", "q5")):
            lines += [f"ee.vadds.s16 {x}, {x}, {{w}}{again}" for x in (left, right)]
            lines += [f"ssai {PRODUCT_DIGIT_BITS}", f"ee.vmul.s16 q4, {left}, {right}"]
            lines += ["ssai 0", f"ee.vmul.s16 {left}, {left}, {right}"]
            lines += [f"ee.andq {left}, {left}, {{w}}{again}"]
            lines += self.ramping.ramp(left, "q4", left, right)
        return lines


@dataclass(frozen=True)
class BinaryPie(WalkKernel):
    sizes: tuple[int, ...]
    left: Strided
    right: Strided
    output: Strided
    run: RunRoutine

    name = "binary_pie"

    def __post_init__(self) -> None:
        """The routine follows the walk, which a loop may cut into other rows."""
        units = tuple(map(self._unit, (self.left, self.right, self.output)))
        object.__setattr__(self, "run", replace(self.run, count=self.sizes[-1], units=units))

    def _unit(self, tensor: Strided) -> int:
        moving = (x for x, size in zip(tensor.strides[:-1], self.sizes, strict=False) if size > 1)
        return access.unit_of(self.sizes[-1], *moving) if tensor.strides[-1] else BROADCAST

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        left, right, output = (max(unit, 1) for unit in self.run.units)
        sources = takes.source("left", left), takes.source("right", right)
        return takes.output(output), *sources, takes.constant("stream", VECTOR_BYTES)

    def work(self, rows: int) -> Terms:
        runs = super().work(rows)["runs"]
        return {"calls": 1, "runs": runs, "routine_steps": runs * self.run.listing.steps}


def binary_call(binary: Binary) -> Call | None:
    plain = elementwise.binary_kernel(binary)
    if plain.sizes[-1] < SHORTEST_RUN or max(x.strides[-1] for x in plain.views.values()) > 1:
        return None
    found = _for_sum(plain.linear) if plain.linear else None
    if not (found := _for_product(binary) if binary.function == "MUL" else found):
        return None
    routine, constants = found
    vectors = finishing.in_vectors(np.tile(constants, (LANES, 1)))
    stream = np.concatenate([finishing.head(binary.clamp), vectors])
    kernel = BinaryPie(plain.sizes, plain.left, plain.right, plain.output, routine)
    call = elementwise.binary_call(binary, plain)
    arguments = {**call.arguments, "stream": np.pad(stream, (0, READ_AHEAD_BYTES)).view("<u4")}
    return replace(call, kernel=kernel, arguments=arguments)


def _for_sum(linear: Linear) -> tuple[RunRoutine, Array] | None:
    shift = max(linear.shift + COLUMN_BITS, TOP_COLUMN_BITS)
    left, right, offset = (
        np.array([x]) << shift - linear.shift for x in (linear.left, linear.right, linear.offset)
    )
    constants = in_columns(left >> 8, right >> 8, offset)
    if constants is None or np.abs(linear.totals() >> linear.shift).max() > MAX_DIGIT:
        return None
    return RunRoutine(False, Ramping(shift)), constants[0]


def _for_product(binary: Binary) -> tuple[RunRoutine, Array] | None:
    zero_points = [tensor.zero_point for tensor in binary.sources]
    ends = np.multiply.outer(*(np.array([-128, 127]) - each for each in zero_points))
    sums = Sums(np.zeros(1, np.int64), ends.min()[None], ends.max()[None])
    finish = Finish(
        sums.bias.astype(np.int32), binary.result, binary.output.zero_point, binary.clamp
    )
    folded = fold_finish(finish, sums)
    if not (
        ramps := folded and find_ramps(Stairs.of(folded, sums, binary.clamp), PRODUCT_DIGIT_BITS)
    ):
        return None
    assert folded is not None
    opening = [-zero_points[0], -zero_points[1], (1 << PRODUCT_DIGIT_BITS) - 1]
    routine = RunRoutine(True, Ramping(ramps.shift, folded.is_signed))
    return routine, np.concatenate([opening, ramps.constants[0]])
