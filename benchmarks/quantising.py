"""What quantising leaves of a float model, beside TensorFlow's converter and onnxruntime."""

import json
import time
from pathlib import Path

import numpy as np

from common import Places, mcusplit_json, report
from mcusplit.ir.graph import Array
from quantising_cases import Case, cases
from quantising_peers import peer_answers

DEFAULT, BEST, FOUR_BITS = "", "--quantize=best", "--bits=4"
OPTIONS = ("--quantize=minmax", DEFAULT, BEST, "--quantize=int16")
CLUSTERED = ("resnet", "mobilenetv2")
BOX_ROWS = 4
# The figure that each must reach, at least and at most.
TARGETS: dict[tuple[str, str], dict[str, tuple[float | None, float | None]]] = {
    ("watch", BEST): {"points lost": (None, 1)},
    ("glitch", DEFAULT): {"points lost": (None, 1.5)},
    ("yolo", BEST): {"hundredths off in a score": (None, 2)},
    ("mobilenetv3", BEST): {"percent agree": (85, None), "seconds": (None, 300)},
    ("mobilenetv2", FOUR_BITS): {"dB": (10.3, None)},
    ("resnet", FOUR_BITS): {"dB": (10.7, None)},
}


def measure(places: Places) -> bool:
    met = []
    for case in cases(places):
        (_, right), *peers = peer_answers(case)
        for title, given in [("float", right)][: case.labels is not None] + peers:
            _show(case, title, _figures(case, right, given))
        for option in (*OPTIONS, *[FOUR_BITS] * (case.name in CLUSTERED)):
            given, said, seconds = our_answers(case, option, right.shape, places.scratch)
            figures = _figures(case, right, given) | {"seconds": seconds}
            _show(case, f"mcusplit {option}", figures, *said)
            met += [
                report(f"  {name}", figures[name], least=least, most=most)
                for name, (least, most) in TARGETS.get((case.name, option), {}).items()
            ]
    return all(met)


def our_answers(
    case: Case, option: str, shape: tuple[int, ...], scratch: Path
) -> tuple[Array, list[str], float]:
    """As the firmware returns them on `host`; then the verdict, and the time to generate."""
    project, saved = scratch / "project", scratch / "outputs.npz"
    np.save(calibration := scratch / "calibration.npy", case.calibration)
    np.save(unseen := scratch / "unseen.npy", case.unseen)
    options = ["--board=host", "--calibration", str(calibration), *option.split()]
    start = time.perf_counter()
    verdict = mcusplit_json("generate", case.path, "-o", project, *options)["quantization"]
    seconds = time.perf_counter() - start
    mcusplit_json("build", project)
    mcusplit_json("verify", project, "--inputs", unseen, "--save-outputs", saved)
    stored = np.load(saved)
    parts = [
        (stored[each["name"]].astype(float) - each["zero_point"]) * each["scale"]
        for each in json.loads((project / "plan.json").read_text())["outputs"]
    ]
    parts = [part.reshape(len(part), 1, -1, shape[-1]) for part in parts]
    said = ["DAMAGED"] * bool(verdict.get("damaged")) + verdict.get("remedies", [])
    said += [str(verdict["cost"])] if verdict.get("cost") else []
    return np.concatenate(parts, 2).reshape(shape), said, seconds


def _figures(case: Case, right: Array, given: Array) -> dict[str, float]:
    if case.name == "yolo":
        return {"hundredths off in a score": 100 * np.abs(given - right)[:, :, BOX_ROWS:].max()}
    before, after = (each.argmax(-1).ravel() for each in (right, given))
    if case.labels is not None:
        shares = [100 * np.mean(classes == case.labels) for classes in (before, after)]
        return {"percent right": shares[1], "points lost": shares[0] - shares[1]}
    snr_db = 10 * np.log10(np.square(right).sum() / np.square(given - right).sum())
    return {"dB": snr_db, "percent agree": 100 * np.mean(before == after)}


def _show(case: Case, title: str, figures: dict[str, float], *more: str) -> None:
    said = [f"{value:.1f} {name}" for name, value in figures.items()]
    print(f"{case.name:<12}{title:<28}{', '.join([*said, *more])}", flush=True)
