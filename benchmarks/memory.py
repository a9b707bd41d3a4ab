"""The stack of fused schedules, and MobileNetV2 0.35 at 144 pixels with seeded weights."""

import importlib.util
import time

import mcusplit
from common import BOARD, Places, report


def measure(places: Places) -> bool:
    stacks = []
    for name, streams in (("kws", False), ("resnet", False), ("vww", False), ("vww", True)):
        (device,) = mcusplit.run(
            places.model(name),
            [BOARD],
            places.scratch / name,
            optimize="ram",
            stream_input=streams,
            prune=False,
            samples=1,
            profile=True,
        ).devices
        assert device.profile is not None
        stacks.append(device.profile.stack_bytes)
    is_met = report("The deepest stack with --optimize ram, bytes", max(stacks), most=767)
    if not importlib.util.find_spec("tensorflow"):
        print("TensorFlow is not installed, so MobileNetV2 is left out.")
        return is_met
    return is_met & _mobilenet(places)


def _mobilenet(places: Places) -> bool:
    import keras

    keras.utils.set_random_seed(0)
    model = keras.applications.MobileNetV2((144, 144, 3), 0.35, weights=None)
    mcusplit.generate(model, [BOARD], places.scratch / "whole", calibration="random")
    path = places.scratch / "whole" / "reference.tflite"
    (whole,) = mcusplit.analyze(path, [BOARD], prune=False).devices
    start = time.perf_counter()
    (fused,) = mcusplit.analyze(
        path, [BOARD], optimize="ram", stream_input=True, prune=False
    ).devices
    seconds = time.perf_counter() - start
    return all(
        [
            report("MobileNetV2 layer by layer, arena bytes", whole.arena_bytes),
            report("  smallest with a streamed input", fused.arena_bytes, most=48_000),
            report("  seconds to load and schedule it", seconds, most=5),
        ]
    )
