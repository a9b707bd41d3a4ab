"""From a camera's frame to vww's input, and the arenas of detectors beside TFLM's."""

import logging

import mcusplit
from common import BOARD, Places, report
from mcusplit.compiler.backends.tflm import arena
from mcusplit.options.choices import Interpolation
from support.picture_speed import MOST_INSTRUCTIONS, put_pixels_instructions

DETECTORS = {
    "fomo_face_detection": "fomo",
    "blazeface_front_128": "blazeface",
    "yolov8n_192": "yolov8",
    "yolo_lc_192": None,
}


def measure(places: Places) -> bool:
    logging.getLogger("mcusplit").setLevel(logging.ERROR)
    met = []
    for board, most in MOST_INSTRUCTIONS.items():
        for how in ("nearest", "bilinear", "area"):
            count = int(put_pixels_instructions(board, places.scratch, how))
            limit = most if how == "nearest" else None
            met.append(report(f"put_pixels on {board}, {how}, instructions", count, most=limit))
            met.append(report("  with --camera", _camera_instructions(places, board, how)))
    for name, decode in DETECTORS.items():
        if (path := places.downloads / f"{name}.tflite").exists():
            uses = arena.measure({0: path.read_bytes()})
            assert uses
            report(f"{name}, TFLM's arena", uses[0].least_bytes)
            for each in dict.fromkeys((None, decode)):
                (device,) = mcusplit.analyze(
                    path, [BOARD], decode=each, optimize="ram", stream_input=True
                ).devices
                report("  with --decode" if each else "  ours", device.arena_bytes)
    return all(met)


def _camera_instructions(places: Places, board: str, interpolation: Interpolation) -> int:
    counts = []
    for camera in ("320x240:rgb565", None):
        preprocessing = mcusplit.Preprocessing(
            scale=(1 / 255,), camera=camera, interpolation=interpolation
        )
        result = mcusplit.run(
            places.model("vww"),
            [board],
            places.scratch / "out",
            samples=1,
            preprocessing=preprocessing,
        )
        assert result.ok
        counts.append(result.devices[0].instructions or 0)
    return counts[0] - counts[1]
