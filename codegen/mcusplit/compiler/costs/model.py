"""One core's fitted costs."""

import functools
import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from mcusplit.base.errors import InputError
from mcusplit.base.records import Record
from mcusplit.compiler.costs.terms import Terms, size_terms, variant
from mcusplit.compiler.costs.work import work_terms
from mcusplit.compiler.kernels import Kernel, Step
from mcusplit.ir.graph import Tensor

FITTED = Path(__file__).with_name("fitted")
# Errors in the sizes of different kernels are taken as independent.
SAFETY_DEVIATIONS = 3
# The corpus has few tensors in a group. With dozens, their accessors take over twice as much each.
CROWDED_TENSOR_SCALE = 2.5
# Of a stage in a loop: the code that tests whether it is due, and the work of calling it for a row.
STAGE_BYTES = 32
ROW_CALL_INSTRUCTIONS = 60
UNFITTED_KERNEL_BYTES = 1500
UNFITTED_INSTRUCTIONS = 100


class SizeFit(Record, frozen=True):
    logarithms: Terms
    """The size is e to the sum of those that apply."""
    deviations: Terms
    """As a share of the size, for each variant."""


class Fitted(Record, frozen=True):
    sizes: dict[str, SizeFit]
    """By kernel."""
    work: dict[str, Terms]
    """Instructions for each term, by variant, and by kernel for the rest."""
    helpers: dict[str, list[str]]
    """The library symbols that each variant pulls in."""
    helper_bytes: dict[str, tuple[int, int]]
    """Flash and RAM."""
    routine_scale: float
    interface: Terms
    """Bytes for the device, and for each group, tensor, step and argument."""
    interface_deviation: float


@dataclass(frozen=True)
class Item:
    """Something that takes memory. Those with the same key are stored once."""

    key: Hashable
    constant_bytes: int = 0
    code_bytes: float = 0
    code_variance: float = 0
    ram_bytes: int = 0


@dataclass(frozen=True)
class Ledger:
    constant_bytes: int
    code_bytes: int
    """On the high side."""
    ram_bytes: int

    @staticmethod
    def of(items: Iterable[Item]) -> "Ledger":
        distinct = {item.key: item for item in items}.values()
        deviation = math.sqrt(sum(item.code_variance for item in distinct))
        return Ledger(
            sum(item.constant_bytes for item in distinct),
            math.ceil(
                sum(item.code_bytes for item in distinct) + SAFETY_DEVIATIONS * deviation - 1e-6
            ),
            sum(item.ram_bytes for item in distinct),
        )


class CostModel:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        # Every kind of board asks about the same steps.
        self.instructions = functools.lru_cache(1 << 12)(self._instructions)
        self._kernel_items = functools.lru_cache(1 << 12)(self._items_of_kernel)

    def items(self, step: Step) -> Iterator[Item]:
        for constant in step.constants:
            size = len(constant.content)
            yield Item(constant, constant_bytes=size + -size % constant.alignment_bytes)
        yield from self._kernel_items(step.kernel)
        interface = self._fitted.interface
        yield self._interface(
            step, interface["steps"] + interface["arguments"] * len(step.arguments)
        )

    def device_item(self) -> Item:
        size = self._fitted.interface["device"]
        return Item(
            "device",
            code_bytes=round(size),
            code_variance=round((size * self._fitted.interface_deviation) ** 2),
        )

    def group_item(self, id: int) -> Item:
        return self._interface(("group", id), self._fitted.interface["groups"])

    def tensor_item(self, place: Hashable, tensor: Tensor) -> Item:
        """For an input or output of a group."""
        interface = self._fitted.interface
        size = interface["tensors"] + interface["axes"] * len(tensor.shape)
        return self._interface((place, tensor), CROWDED_TENSOR_SCALE * size)

    def _interface(self, key: Hashable, size: float) -> Item:
        """These errors do not cancel, so each part carries its own margin."""
        return Item(key, code_bytes=round(size * (1 + self._fitted.interface_deviation)))

    def _items_of_kernel(self, kernel: Kernel) -> list[Item]:
        fit, name = self._fitted.sizes.get(kernel.name), variant(kernel)
        size, deviation = float(UNFITTED_KERNEL_BYTES), 0.0
        if fit:
            size = round(math.exp(sum(fit.logarithms.get(term, 0) for term in size_terms(kernel))))
            deviation = fit.deviations.get(name, max(fit.deviations.values()))
        items = [Item(kernel, code_bytes=size, code_variance=round((size * deviation) ** 2))]
        for routine in kernel.routines():
            items.append(
                Item(routine, code_bytes=round(routine.code_bytes * self._fitted.routine_scale))
            )
        for symbol in self._fitted.helpers.get(name, self._fitted.helpers.get(kernel.name, ())):
            flash_bytes, ram_bytes = self._fitted.helper_bytes[symbol]
            items.append(Item(symbol, code_bytes=flash_bytes, ram_bytes=ram_bytes))
        return items

    def loop_item(self, step: Step) -> Item:
        """The test that a loop makes before it calls the step."""
        return self._interface(("loop", step), STAGE_BYTES)

    def loop_overhead(self, step: Step, row_form: Step) -> int:
        """How many more instructions the step takes, called once for each row of this form."""
        calls, more = row_form.rows, 0
        if row_form.kernel != step.kernel and not row_form.kernel.accumulates:
            more = self.instructions(row_form) - self.instructions(step)
        # Compressed weights are expanded again for each row.
        expansion = {k: n for k, n in work_terms(row_form).items() if k.startswith("expanded")}
        more += (calls - 1) * self._weighed(row_form, expansion) if expansion else 0
        return max(more, 0) + calls * ROW_CALL_INSTRUCTIONS

    def _instructions(self, step: Step) -> int:
        return self._weighed(step, work_terms(step))

    def _weighed(self, step: Step, terms: Terms) -> int:
        work = self._fitted.work
        rates = work.get(variant(step.kernel)) or work.get(step.kernel.name)
        if rates is None:
            return round(UNFITTED_INSTRUCTIONS * max(terms.values()))
        return round(sum(rates.get(name, 0) * count for name, count in terms.items()))


@functools.cache
def load_costs(name: str) -> CostModel:
    known = {path.stem: path for path in sorted(FITTED.glob("*.json"))}
    if name not in known:
        raise InputError(
            f"There are no costs named {name!r}. In the board file, choose from: {', '.join(known)}."
        )
    return CostModel(msgspec.json.decode(known[name].read_bytes(), type=Fitted))
