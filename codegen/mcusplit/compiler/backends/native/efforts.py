"""Finds how much memory a board lets the kernels spend on speed."""

from collections.abc import Callable
from dataclasses import replace

from mcusplit.compiler.backends.backend import Interpreted
from mcusplit.compiler.backends.scheduled import ScheduledDevice
from mcusplit.compiler.costs import Ledger, load_costs, load_speed
from mcusplit.compiler.kernels import LEAN, Effort, Step
from mcusplit.ir.graph import Layer
from mcusplit.target.board import Board

# Given an effort, and whether layers may be fused to fit.
Scheduler = Callable[[Effort, bool], ScheduledDevice]


def wanted_effort(model: Interpreted, board: Board) -> Effort:
    """On a board with room for it."""
    optimize = model.tuning.optimize
    cache_bytes = board.timing.cache_bytes if board.timing else 0
    effort = Effort(spares_ram=optimize == "ram", cache_bytes=cache_bytes, cores=board.cores)
    return effort.lavish_for(model.graph.layers if optimize == "fastest" else ())


def fitted_device(wanted: Effort, scheduled: Scheduler) -> ScheduledDevice:
    """With the most effort that fits, or else the one that comes nearest to fitting."""
    lavish = scheduled(wanted, False) if wanted.lavish_layers else None
    if lavish and _fits_inside(lavish):
        return lavish
    usual = scheduled(replace(wanted, lavish_layers=frozenset()), True)
    if usual.fits:
        return _spending(usual, lavish, scheduled) if lavish else usual
    if wanted.cores > 1:
        return fitted_device(replace(wanted, cores=1), scheduled)
    if not usual.has_tuned_kernels:
        return usual
    return min(usual, scheduled(LEAN, True), key=_shortfall_bytes)


def effort_remark(
    board: str, effort: Effort, wanted: Effort, differ: Callable[[Effort, Effort], int]
) -> str | None:
    """`differ` counts the layers whose kernels depend on which of two efforts is made."""
    forgone = differ(effort, wanted) if effort != wanted else 0
    if forgone:
        layers = f"{forgone} layer{'s' * (forgone > 1)}"
        return f"{board} has no room for the fastest kernels of {layers}, so slower ones are used."
    if wanted.lavish_layers and not differ(wanted, replace(wanted, lavish_layers=frozenset())):
        return (
            f"--optimize fastest changes nothing on {board}: these layers have no faster kernels."
        )
    return None


def _fits_inside(device: ScheduledDevice) -> bool:
    """PSRAM would cost more time than any kernel saves."""
    return device.fits and not device.arena_in_psram


def _shortfall_bytes(device: ScheduledDevice) -> int:
    board = device.board
    return max(0, device.flash_bytes - board.flash_bytes) + max(
        0, device.ram_bytes - board.ram_bytes
    )


def _spending(
    device: ScheduledDevice, lavish: ScheduledDevice, scheduled: Scheduler
) -> ScheduledDevice:
    """Gives one layer after another its lavish kernel, while the board holds them."""
    is_fused = any(group.loops for group in device.groups.values())
    for layer in _by_gain(device, lavish):
        trial = scheduled(device.effort.lavish_for([layer]), is_fused)
        is_held = trial.fits and trial.arena_in_psram <= device.arena_in_psram
        if is_held and trial.duration.cycles < device.duration.cycles:
            device = trial
    return device


def _by_gain(usual: ScheduledDevice, lavish: ScheduledDevice) -> list[Layer]:
    """Those that run whole and would be faster, by the time that they save for a byte of flash."""
    costs, speed = load_costs(usual.board), load_speed(usual.board)

    def flash_bytes(step: Step) -> int:
        ledger = Ledger.of(costs.items(step))
        return ledger.constant_bytes + ledger.code_bytes

    faster = {step.layer.number: step for step in lavish.steps()}
    gains = {}
    for step in (x for group in usual.groups.values() for x in group.phases if isinstance(x, Step)):
        other = faster[step.layer.number]
        saved = speed.whole(step).cycles - speed.whole(other).cycles
        if saved > 0 and step.layer.weight_bytes:
            gains[step.layer] = saved / max(1, flash_bytes(other) - flash_bytes(step))
    return sorted(gains, key=lambda layer: -gains[layer])
