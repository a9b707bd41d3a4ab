"""Prints the figures in docs/ (speed, benchmarks, quantising), and fails if one misses its target."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from common import Places

SECTIONS = (
    # First, as a child's peak memory starts at that of this process, which the others raise.
    "link",
    "kernels",
    "memory",
    "backends",
    "importing",
    "listening",
    "seeing",
    "planning",
    "compression",
    "quantising",
    "host",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"some of: {', '.join(SECTIONS)}"
    )
    parser.add_argument(
        "--shared",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared",
        help="folder with models/*.tflite and baselines/peers.csv (default: beside the checkout)",
    )
    parser.add_argument(
        "--downloads",
        type=Path,
        default=Path(),
        help="folder with the timm models as ONNX files, and the detectors",
    )
    parser.add_argument("--save", action="store_true", help="write the kernels' figures to docs/")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="WORD",
        help="only the kernels' runs whose board, model or options have this; may be repeated",
    )
    parser.add_argument("--jobs", type=int, default=1, help="of the kernels' runs at a time")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    if arguments.only and arguments.sections != ["kernels"]:
        parser.error("--only is for the section `kernels` alone")
    if not (arguments.shared / "baselines" / "peers.csv").is_file():
        sys.exit(
            f"{arguments.shared} has no baselines/peers.csv. Name the right folder with --shared."
        )
    print("Boards are emulated, and cycles are estimates. The baseline is stored, not run here.")
    met = []
    for name in sorted(arguments.sections or SECTIONS, key=SECTIONS.index):
        section = importlib.import_module(name)
        print(f"\n{section.__doc__}")
        with tempfile.TemporaryDirectory() as scratch:
            places = Places(
                arguments.shared,
                Path(scratch),
                arguments.save,
                arguments.only,
                arguments.jobs,
                arguments.downloads,
            )
            met.append(section.measure(places))
    if not all(met):
        sys.exit("\nA figure above misses its target.")


if __name__ == "__main__":
    main()
