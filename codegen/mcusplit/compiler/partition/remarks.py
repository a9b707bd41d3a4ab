"""What a user should know of a placement that fits: its choices, and options that did nothing."""

from collections.abc import Iterator, Sequence

from mcusplit.compiler.kernels.rows import MAX_ROWS
from mcusplit.compiler.kernels.walk import row_count
from mcusplit.compiler.partition.placement import Placement
from mcusplit.compiler.schedule import Schedule
from mcusplit.ir.graph import Tensor
from mcusplit.target.board import Board


def remarks(placement: Placement, boards: Sequence[Board], *, has_cuts: bool) -> Iterator[str]:
    yield from _on_boards(placement, boards)
    yield from _on_rows(placement)
    yield from _on_kernels(placement)
    goal = placement.goal
    if goal.objective != "latency" and (has_cuts or len(boards) == 1):
        why = "the cuts are given" if has_cuts else "there is one board"
        yield f"--objective {goal.objective} changes nothing here, as {why}."
    if goal.link == "chain" and sum(not board.is_python for board in boards) == 1:
        yield "--link chain changes nothing here, as there is one board."


def _on_boards(placement: Placement, boards: Sequence[Board]) -> Iterator[str]:
    if len(placement.devices) < len(boards):
        yield (
            f"{placement.graph.name} needs only {len(placement.devices)} of the {len(boards)} boards: "
            f"device {', '.join(map(str, placement.devices))}. Give --split-at or another "
            "--objective to use more."
        )
    for index, device in placement.devices.items():
        board = boards[index]
        if device.board.choices != board.choices and board.larger_flash_choice:
            choice = board.choices[board.larger_flash_choice]
            options = ", ".join(f"{key} = {value}" for key, value in choice.options.items())
            yield f"{board.name} needs {choice.description} ({options})."
    numbers = {x.number: None for x in placement.graph.layers if placement.parts.keys() & x.outputs}
    if numbers:
        yield f"No board holds layer {', '.join(map(str, numbers))} whole, so it is split by channels."


def _on_kernels(placement: Placement) -> Iterator[str]:
    wants_fastest = placement.goal.optimize == "fastest"
    for device in placement.devices.values():
        yield from device.backend.remarks_on_kernels(device)
        if wants_fastest and not device.backend.fuses:
            yield f"--optimize fastest is for the native back end, and not {device.board.name}'s."


def _on_rows(placement: Placement) -> Iterator[str]:
    fusing = [device for device in placement.devices.values() if device.backend.fuses]
    wants_least = placement.goal.optimize == "ram"
    if wants_least and not fusing:
        yield "--optimize ram changes nothing here, as only the native back end fuses layers."
    for schedule in (each for device in fusing for each in device.schedules.values()):
        if held := _held_input(schedule):
            yield (
                f"--stream-input asks for rows, but all {held.size_bytes:,} bytes of the input are "
                f"still held, as {_why_held(held, wants_least=wants_least)}."
            )
        elif wants_least and (obstacle := row_limit(schedule)):
            yield f"--optimize ram is held back: {obstacle}."


def _held_input(schedule: Schedule) -> Tensor | None:
    streamed = schedule.pull.outputs[0] if schedule.pull else None
    return streamed if streamed in schedule.offsets else None


def _why_held(tensor: Tensor, *, wants_least: bool) -> str:
    rows = row_count(tensor)
    if rows == 1:
        return "it is one row"
    if rows > MAX_ROWS:
        return f"it has {rows:,} rows and a loop takes {MAX_ROWS:,}"
    if wants_least:
        return "no schedule that drops its rows is smaller"
    return "the fastest schedule fits; --optimize ram takes the smallest"


def row_limit(schedule: Schedule) -> str | None:
    """Where the layer that sets the floor has too many rows to be fused."""
    layer = schedule.busiest_layer
    rows = max(map(_rows_in_a_loop, (*layer.activations, *layer.outputs)), default=0)
    if rows <= MAX_ROWS:
        return None
    return f"{layer.label} runs whole, as it has {rows:,} rows and a loop takes {MAX_ROWS:,}"


def _rows_in_a_loop(tensor: Tensor) -> int:
    """They are counted through all the images of a batch."""
    is_batch = len(tensor.shape) >= 4 and tensor.shape[0] > 1
    return tensor.shape[0] * tensor.shape[1] if is_batch else row_count(tensor)
