"""Each group as files of its own: in the source's format, as TFLite, and as a C array."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mcusplit.compiler.rendering.templates import render
from mcusplit.ir.graph import Graph
from mcusplit.model.frontends import Source
from mcusplit.model.frontends.tflite import write_tflite


def groups_folder(groups: Sequence[Graph]) -> str:
    """`groups`, or `layers` where each is one layer."""
    return groups[0].name.split("_")[0] + "s"


def tflite_files(groups: Sequence[Graph]) -> dict[str, bytes]:
    folder, files = groups_folder(groups), {}
    for group in groups:
        content = files[f"{folder}/tflite/{group.name}.tflite"] = write_tflite(group)
        array = render("groups/array.h", name=group.name, content=np.frombuffer(content, np.uint8))
        files[f"{folder}/h/{group.name}.h"] = array.encode()
    index = render("groups/index.h", kind=folder[:-1], names=[group.name for group in groups])
    return files | {f"{folder}/h/{folder}.h": index.encode()}


def source_files(source: Source, groups: Sequence[Graph]) -> tuple[dict[str, bytes], list[str]]:
    """All the files, and the paths of the groups' own in run order."""
    prefix = f"{groups_folder(groups)}/{source.group_folder}/"
    with tempfile.TemporaryDirectory(prefix="mcusplit-") as scratch:
        paths = source.save_groups(groups, Path(scratch))
        files = {prefix + path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())}
    return files, [prefix + path.name for path in paths]
