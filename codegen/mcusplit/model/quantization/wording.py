"""A quantisation report as sentences, for the terminal and the HTML page alike."""

from collections.abc import Iterator

import numpy as np

from mcusplit.model.quantization.fidelity import OutputFidelity
from mcusplit.model.quantization.report import Cost, QuantizationReport

OUTPUTS_SHOWN = 6


def findings(report: QuantizationReport) -> Iterator[str]:
    yield (
        f"Against {report.compared_with}, on {report.samples:,} {report.measured_on}: "
        f"{report.agreement:.1%} agreement."
    )
    yield from map(_noise, sorted(report.outputs, key=lambda x: x.snr_db)[:OUTPUTS_SHOWN])
    if report.float_accuracy is not None:
        yield f"Accuracy on them: {report.float_accuracy:.2%} before, {report.int8_accuracy:.2%} after."
    if report.remedies:
        yield f"Quantised {'; '.join(report.remedies)}."
    if report.cost:
        yield _cost(report.cost)


def _noise(output: OutputFidelity) -> str:
    said = f"Signal to noise of {output.name!r}: {output.snr_db:.1f} dB"
    if output.logit_snr_db is not None:
        return f"{said}, and {output.logit_snr_db:.1f} dB in its logits."
    if len(output.channel_snr_db) > 1:
        worst = int(np.argmin(output.channel_snr_db))
        return f"{said}, and {output.channel_snr_db[worst]:.1f} dB in its worst channel, {worst}."
    return f"{said}."


def _cost(cost: Cost) -> str:
    return (
        "Estimated on {}, with plain int8 in brackets: {:,.2f} ms ({:,.2f}), {:,} bytes of arena "
        "({:,}), {:,} of flash ({:,})."
    ).format(cost.board, *cost.milliseconds, *cost.arena_bytes, *cost.flash_bytes)


def warnings(report: QuantizationReport | None) -> list[str]:
    """A command's last lines, in place of "OK"."""
    if report is None:
        return []
    if report.damage:
        return [
            *([f"FAILED: {report.failure}"] if report.failure else []),
            damage_line(report.damage),
        ]
    return [f"FAILED: {report.failure} {report.advice}"] if report.failure else []


def damage_line(damage: str) -> str:
    return f"DAMAGED: {damage}"
