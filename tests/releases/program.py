"""A program that uses only what the first release documented. It runs in a folder of stored files."""

import dataclasses
import inspect
import typing
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np

import mcusplit
from mcusplit.cli import mcusplit as commands


def results(output: Path):
    """Of each verb that needs no TensorFlow, by name."""
    model, boards = "fashion.tflite", ["own-board.toml", "host"]
    images = np.load("images.npy")
    partition = mcusplit.segment(model, parts=2).subdivide(count=2)
    found = {
        "analyze": mcusplit.analyze(model, boards, objective="balance", report=output / "a.html"),
        "segments": partition.segments,
        "split": mcusplit.split(model, output / "split", verify=True, rtol=1e-4, split_at=[1]),
        "compress": mcusplit.compress(model, output / "small.tflite", bits=4, format="metadata"),
        "generate": mcusplit.generate(
            partition, ["host"], output / "library", form="c", name="net"
        ),
        "run": mcusplit.run(
            model, boards, output / "run", split_at=[1], inputs=images, labels=np.load("labels.npy")
        ),
        "build": list(mcusplit.build(output / "run", emulate=False).values()),
        "record": mcusplit.record(output / "run", output / "golden.npz", samples=2, seed=1),
        "verify": mcusplit.verify(folder=output / "run", golden=output / "golden.npz", repeat=2),
        "boards": mcusplit.boards(),
        "doctor": mcusplit.doctor(boards=["host"]),
        "training": mcusplit.read_training("training.npz"),
    }
    assert all(found[name].ok for name in ("split", "generate", "run", "verify"))
    mcusplit.selftest(output / "run", output / "golden.npz", output / "t.h", device=0, samples=2)
    with mcusplit.connect(output / "run", ports=(), timeout_seconds=20) as connection:
        np.testing.assert_array_equal(connection.infer(images[0]), connection.expected(images[0]))
        connection.reset()
        found["connection"] = [connection.devices, connection.latency_ms]
    return found


def attributes(value, path):
    """Every path through a result's fields. Board descriptions are read only as files."""
    fields = getattr(value, "__struct_fields__", ())
    if dataclasses.is_dataclass(value):
        fields = [each.name for each in dataclasses.fields(value)]
    if isinstance(value, list | tuple):
        return {x for item in value for x in attributes(item, path)}
    inner = (attributes(getattr(value, x), f"{path}.{x}") for x in fields if x[0] != "_")
    return {path}.union(*inner)


def arguments(name, function):
    """With the place of each that can be given by position."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind == each.POSITIONAL_OR_KEYWORD:
            yield f"{name}({place}: {each.name})"
        elif typing.get_origin(each.annotation) is typing.Unpack:
            (options,) = typing.get_args(each.annotation)
            yield from (f"{name}({option}=)" for option in options.__annotations__)
        else:
            yield f"{name}({each.name}=)"


def surface(output: Path):
    """The names that programs may rely on, one to a line."""
    lines = {x for name, value in results(output).items() for x in attributes(value, name)}
    for name in mcusplit.__all__:
        value = getattr(mcusplit, name)
        if inspect.isfunction(value):
            lines.update([name], arguments(name, value))
        elif issubclass(value, Exception):
            lines.update(f"{name} is {base.__name__}" for base in value.__mro__)
        else:
            lines.update(f"{name}.{member}" for member in dir(value) if member[0] != "_")
    for name, command in commands.commands.items():
        for option in command.params:
            flags, words = option.opts + option.secondary_opts, getattr(option.type, "choices", [])
            lines.update(f"mcusplit {name} {flag}" for flag in flags)
            lines.update(f"mcusplit {name} {option.opts[-1]} {word}" for word in words)
    for point in entry_points(name="mcusplit"):
        assert point.load()
        lines.add(f"{point.group}: {point.value}")
    return lines
