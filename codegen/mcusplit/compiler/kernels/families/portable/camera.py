"""The kernel that turns a camera's frame into an image input."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mcusplit.compiler.kernels import arguments as takes
from mcusplit.compiler.kernels.arguments import WORD_BYTES, Argument, Constant, Scratch
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.families.portable.dispatch import calls
from mcusplit.compiler.kernels.footprints import Footprint, Listed, OwnRow
from mcusplit.compiler.kernels.step import Arguments, Call
from mcusplit.compiler.kernels.structs import Operand, outside_the_struct, plain_number
from mcusplit.ir.graph import FLOAT32
from mcusplit.ir.ops.pixels import LEVELS, Pixels, level_offset


@dataclass(frozen=True)
class Coverage:
    start: int
    count: int
    taps: int
    source: int = outside_the_struct()
    scaled: int = outside_the_struct()


@dataclass(frozen=True)
class PixelsKernel(Kernel):
    input: Operand
    output: Operand
    format: str
    input_width: int
    width: int
    channels: int
    down: Coverage
    across: Coverage
    kept_columns: int
    fill: int = plain_number()
    reverses_channels: bool = False
    has_table: bool = False
    table_step: int = 0
    offset: int = plain_number()
    height: int = outside_the_struct()

    name = "pixels"
    parameters = (
        takes.output(),
        takes.source(),
        takes.constant("rows"),
        takes.constant("columns"),
        takes.constant("table", is_optional=True),
        replace(takes.scratch(), is_optional=True),
    )

    @property
    def blends(self) -> bool:
        return self.down.taps * self.across.taps > 1

    @property
    def variant(self) -> str:
        """Formats that differ only in their order of bytes or their factors cost the same."""
        reading = self.format[:6] if "8" in self.format or "565" in self.format else "YUV"
        return f"{self.name} {reading}{' blends' if self.blends else ''}"

    def footprint(self, parameter: str, arguments: Mapping[str, Argument]) -> Footprint | None:
        if parameter == "output":
            return OwnRow()
        table, down = arguments["rows"], self.down
        assert isinstance(table, Constant)
        rows = np.full((self.height, down.taps), -1)
        rows[down.start :][: down.count] = table.values[:: 1 + down.taps, None] + np.arange(
            down.taps
        )
        return Listed(
            tuple(map(tuple, rows.tolist())), down.source, Fraction(down.source, down.scaled)
        )

    def work(self, rows: int) -> Terms:
        across, places = self.across, self.down.count * self.across.count
        per_place = (
            min(across.taps, across.source / across.scaled) if self.kept_columns else across.taps
        )
        reads = places * per_place * self.down.taps
        is_mixed = self.channels == 1 and self.format != "GREY8"
        return {
            "calls": 1,
            "values": rows * self.width * self.channels,
            "lookups": rows * self.width * self.channels * self.has_table,
            "reads": reads,
            "greyed": reads * is_mixed,
            "weighted": reads * self.channels * self.blends,
            "taps": places * across.taps * self.channels * self.blends,
        }


@calls.register
def _(layer: Pixels) -> list[Call]:
    (source,), output, coverages, tables = layer.sources, layer.output, [], []
    for extent in (layer.down, layer.across):
        firsts, weights = extent.taps(layer.interpolation)
        covered = extent.covered
        coverages.append(
            Coverage(covered.start, len(covered), weights.shape[1], extent.source, extent.scaled)
        )
        tables.append(np.column_stack([firsts, weights]).astype("<u2").ravel())
    (down, across), channels = coverages, output.shape[3]
    shares_columns = down.taps > 1 and across.taps > 1.5 * across.source / across.scaled
    kept_columns = 1 << (across.taps - 1).bit_length() if shares_columns else 0
    offset = None if output.dtype == FLOAT32 else level_offset(layer.table)
    table = layer.table[:1] if (layer.table == layer.table[0]).all() else layer.table
    kernel = PixelsKernel(
        Operand.of(source),
        Operand.of(output),
        layer.format,
        source.shape[2],
        output.shape[2],
        channels,
        down,
        across,
        kept_columns,
        layer.fill,
        layer.reverses_channels,
        offset is None,
        LEVELS if len(table) > 1 else 0,
        offset or 0,
        output.shape[1],
    )
    arguments: Arguments = {
        "output": output,
        "input": source,
        "rows": tables[0],
        "columns": tables[1],
        "table": table.ravel() if offset is None else None,
        "scratch": Scratch(WORD_BYTES * kept_columns * channels) if kept_columns else None,
    }
    return [Call(kernel, output.shape[1], arguments)]


KERNELS = (PixelsKernel,)
