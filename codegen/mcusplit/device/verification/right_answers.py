"""The right answers: from the tflite-micro wheel wherever it can give them."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from mcusplit.base.errors import MissingToolError
from mcusplit.base.progress import notice
from mcusplit.device.verification.judges import JudgeFailure, JudgeRunner, is_installed, open_judges
from mcusplit.device.verification.store import SampleStore
from mcusplit.ir.graph import Array, Graph, Layer, Tensor, all_cuts, split
from mcusplit.ir.ops.registry import (
    LITERT,
    NNOM,
    NUMPY,
    OWN_OPERATORS,
    TFLM,
    interpret_each,
    judge_of,
)
from mcusplit.model.frontends import Model
from mcusplit.model.frontends.tflite import write_tflite
from mcusplit.model.samples import Samples

JUDGE_NAMES = {
    TFLM: "the tflite-micro wheel",
    LITERT: "LiteRT's reference kernels",
    NUMPY: "mcusplit's NumPy reference",
    NNOM: "mcusplit's integer model of NNoM",
}
LAYERS_NAMED = 6


@dataclass(frozen=True)
class RightAnswers:
    reference: str
    """The judges that took part, joined by `+`."""
    store: SampleStore
    wanted: Sequence[Tensor]

    def at(self, index: int) -> dict[Tensor, Array]:
        return {tensor: self.store.read(tensor, index) for tensor in self.wanted}

    @property
    def values(self) -> Iterator[dict[Tensor, Array]]:
        return map(self.at, range(self.store.sample_count))


@contextlib.contextmanager
def right_answers(
    model: Model,
    wanted: Sequence[Tensor],
    samples: Samples,
    *,
    keeps_state: bool = True,
    as_nnom: Collection[Layer] = (),
) -> Iterator[RightAnswers]:
    operations, unknown = interpret_each(model.graph)
    is_numpy_alone = not is_installed(TFLM) or len(as_nnom) == len(model.graph.layers)
    if is_numpy_alone and unknown:
        raise MissingToolError(
            f"Only the tflite-micro wheel can judge {_list(list(unknown))}, and it is not "
            "installed. Verify on Linux x86-64, or with a recording made there."
        )
    judges = {x: NUMPY if is_numpy_alone else judge_of(x, each) for x, each in operations.items()}
    judges |= dict.fromkeys(unknown, TFLM) | dict.fromkeys(as_nnom, NNOM)
    with open_judges(samples.count, keeps_state=keeps_state) as runner:
        runner.put(model.graph.inputs, samples)
        if is_numpy_alone:
            runner.run_numpy(model.graph, wanted, as_nnom)
        elif not (set(judges.values()) == {TFLM} and _run_users_file(runner, model, wanted)):
            _run_in_parts(runner, replace(model.graph, outputs=tuple(wanted)), judges)
        names = (judge for judge in JUDGE_NAMES if judge in judges.values())
        yield RightAnswers("+".join(names), runner.store, wanted)


def _run_users_file(runner: JudgeRunner, model: Model, wanted: Sequence[Tensor]) -> bool:
    """TFLM trusts the shapes in a file, so it never gets one whose shapes were only guesses."""
    stated = {tensor.name: tensor.shape for tensor in model.source.tensors()}
    written = (tensor for layer in model.graph.layers for tensor in layer.outputs)
    if all(stated.get(tensor.name, tensor.shape) == tensor.shape for tensor in written):
        with contextlib.suppress(JudgeFailure):
            runner.run(TFLM, model.graph, model.content, wanted)
            return True
    notice(
        "TFLM cannot run this file as it stands, so its layers are judged "
        "with their shapes fixed and constants folded."
    )
    return False


def _run_in_parts(runner: JudgeRunner, graph: Graph, judges: dict[Layer, str]) -> None:
    """Each run of layers goes to its own judge. `judges` ends up naming those that answered."""
    # A front end shares its number with the model's first layer, so these go by their places.
    numbered = {replace(layer, number=place): layer for place, layer in enumerate(graph.layers)}
    graph = replace(graph, layers=tuple(numbered))
    own = {layer: judges[original] for layer, original in numbered.items()}
    valid = {cut.after for cut in all_cuts(graph)}
    changes = [a.number for a, b in itertools.pairwise(graph.layers) if own[a] != own[b]]
    parts = split(graph, [number for number in changes if number in valid])[::-1]
    while parts:
        part = parts.pop()
        judge, *others = {own[layer] for layer in part.layers}
        if not others and is_installed(judge):
            try:
                runner.run(judge, part, write_tflite(part), part.outputs)
                continue
            except JudgeFailure as failure:
                if cuts := all_cuts(part):  # Narrow it down to the layer at fault.
                    parts += split(part, [cuts[len(cuts) // 2].after])[::-1]
                    continue
                named = _list([numbered[layer] for layer in part.layers])
                notice(f"{JUDGE_NAMES[judge]} could not run {named}: {failure}")
        as_nnom = [layer for layer in part.layers if own[layer] == NNOM]
        runner.run_numpy(part, part.outputs, as_nnom)
        judges |= {numbered[x]: NNOM if x in as_nnom else NUMPY for x in part.layers}
    for judge in (LITERT, NUMPY):
        if layers := [
            x for x in numbered.values() if judges[x] == judge and x.operator not in OWN_OPERATORS
        ]:
            notice(
                f"TFLM gives no answer for {_list(layers)}; the judge there is {JUDGE_NAMES[judge]}."
            )


def _list(layers: Sequence[Layer]) -> str:
    more = len(layers) - LAYERS_NAMED
    return ", ".join(layer.label for layer in layers[:LAYERS_NAMED]) + (
        f" and {more} more" if more > 0 else ""
    )
