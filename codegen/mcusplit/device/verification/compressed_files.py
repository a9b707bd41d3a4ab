"""Checks in the wheel that a compressed file computes what its expanded counterpart does."""

from pathlib import Path

from mcusplit.base.errors import ConversionError
from mcusplit.base.progress import notice
from mcusplit.device.verification.judges import JudgeFailure, is_installed, open_judges
from mcusplit.ir.ops.registry import TFLM
from mcusplit.model.frontends.tflite import read_tflite
from mcusplit.model.samples.seeded import plain_samples

SAMPLE_COUNT = 2


def require_same_outputs(compressed: bytes, expanded: bytes) -> None:
    if not is_installed(TFLM):
        notice("The file was not run in TFLM, as the tflite-micro wheel is not installed.")
        return
    graph, results = read_tflite(expanded, Path("model")), []
    wanted = [tensor for tensor in graph.outputs if tensor.data is None]
    with open_judges(SAMPLE_COUNT, keeps_state=True) as runner:
        runner.put(graph.inputs, plain_samples(graph, SAMPLE_COUNT))
        for content in (expanded, compressed):
            try:
                runner.run(TFLM, graph, content, wanted)
                results.append([x.tobytes() for t in wanted for x in runner.store.samples_of(t)])
            except JudgeFailure as failure:
                if content is expanded:
                    notice(
                        "TFLM cannot run this model even uncompressed, so the file was not "
                        f"checked: {failure}"
                    )
                    return
                results.append([])
    if results[0] != results[1]:
        raise ConversionError(
            "TFLM does not compute the same from the compressed file, so nothing was written. "
            "Try the other --format, or compress only the weights of convolutions and dense layers."
        )
