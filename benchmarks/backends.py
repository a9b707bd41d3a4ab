"""The size of a stripped model for TFLM, and the demo model's accuracy in NNoM's arithmetic."""

import mcusplit
from common import Places, fashion_mnist, percent_right, report
from mcusplit.cli.demo import MODEL
from mcusplit.model.frontends import load_model
from mcusplit.model.frontends.tflite import write_tflite

FLOAT_ACCURACY_PERCENT = 91.2


def measure(places: Places) -> bool:
    stripped = write_tflite(load_model(places.model("kws")).graph, stripped=True)
    calibration, images, labels = fashion_mnist()
    out = places.scratch / "nnom"
    mcusplit.generate(MODEL, ["host"], out, backend="nnom", calibration=calibration)
    graph = load_model(out / "reference.tflite").graph
    return report("stripped kws, bytes", len(stripped), most=43_000) & report(
        "demo model in NNoM's arithmetic, accuracy in percent",
        percent_right(graph, images, labels, as_nnom=True),
        least=FLOAT_ACCURACY_PERCENT - 2,
    )
