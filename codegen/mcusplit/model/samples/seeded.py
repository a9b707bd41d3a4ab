"""Seeded inputs that exercise a model and stay within its operators' domains."""

from dataclasses import replace

import numpy as np

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import BOOL, FLOAT32, Array, Graph, Tensor
from mcusplit.ir.ops import Reference
from mcusplit.ir.ops.base import Domain
from mcusplit.ir.ops.movement import Copy, Reshape
from mcusplit.ir.ops.reference import domain_checker
from mcusplit.ir.ops.running import OutOfDomainError
from mcusplit.model.samples.given import Samples

DEFAULT_SAMPLE_COUNT = 8
PATTERNS = ("uniform", "narrow", "wide", "extremes", "wave")
ATTEMPTS = 30
PLAIN_INTEGER_REACH = 100
_CONVERSIONS = ("CAST", "DEQUANTIZE", "QUANTIZE")


def seeded_samples(
    graph: Graph, count: int = DEFAULT_SAMPLE_COUNT, seed: int = 0, *, keeps_state: bool = True
) -> Samples:
    if seed < 0:
        raise InputError("--seed must not be negative.")
    reference = domain_checker(graph, keeps_state=keeps_state)
    domains = [x for operation in reference.operations.values() for x in operation.sampling_domains]
    limits = _limits_on_inputs(reference, domains)

    def make(index: int, attempt: int) -> dict[Tensor, Array]:
        random = np.random.default_rng([seed, index, attempt])
        pattern = {1: "lowest", 2: "highest"}.get(index) if not attempt else None
        return {
            tensor: _draw(
                tensor,
                limits.get(tensor, []),
                pattern or PATTERNS[(index + attempt) % 5],
                attempt % 2 == 1,
                random,
            )
            for tensor in graph.inputs
        }

    def first_sound_attempt(index: int) -> int:
        """A domain deep inside the model can only be met by trying."""
        for attempt in range(ATTEMPTS):
            try:
                reference.run(make(index, attempt), checks_floats=True)
            except OutOfDomainError:
                continue
            return attempt
        raise InputError(
            f"Random inputs keep taking a layer of {graph.name} outside its domain, such as the root "
            "of a negative number or division by zero. Give real samples with --inputs."
        )

    attempts = [first_sound_attempt(index) for index in range(count)] if domains else None
    return Samples(count, lambda index: make(index, attempts[index] if attempts else 0))


def plain_samples(graph: Graph, count: int) -> Samples:
    """For a graph of unknown operators. Integers may be indices, so they are 0 or 1."""

    def make(index: int) -> dict[Tensor, Array]:
        random = np.random.default_rng(index)
        return {
            tensor: _draw(tensor, [], "uniform", False, random)
            if tensor.dtype == FLOAT32 or tensor.quantization
            else np.asarray(random.integers(0, 2, tensor.shape), tensor.dtype)
            for tensor in graph.inputs
        }

    return Samples(count, make)


def _limits_on_inputs(reference: Reference, domains: list[Domain]) -> dict[Tensor, list[Domain]]:
    """Follows each domain back through layers that leave the numbers as they are."""
    limits: dict[Tensor, list[Domain]] = {}
    for domain in domains:
        limits.setdefault(domain.tensor, []).append(domain)
    for layer, operation in reversed(reference.operations.items()):
        if isinstance(operation, Reshape | Copy) or layer.operator in _CONVERSIONS:
            for domain in {each for output in layer.outputs for each in limits.get(output, [])}:
                for source in layer.activations:
                    moved = (
                        replace(domain, tensor=source)
                        if layer.operator == "CAST"
                        else _as_stored_in(source, domain)
                    )
                    limits.setdefault(source, []).append(moved)
    return limits


def _as_stored_in(source: Tensor, domain: Domain) -> Domain:
    def convert(stored: float) -> float:
        real = (stored - domain.tensor.zero_point) * (domain.tensor.scale or 1)
        return real / (source.scale or 1) + source.zero_point

    excluded = None if domain.excluded is None else convert(domain.excluded)
    return Domain(source, convert(domain.low), convert(domain.high), excluded)


def _draw(
    tensor: Tensor,
    limits: list[Domain],
    pattern: str,
    is_positive: bool,
    random: np.random.Generator,
) -> Array:
    """Noise and extremes find arithmetic faults; gentler inputs keep classifiers unsaturated."""
    is_real, shape = tensor.dtype == FLOAT32, tensor.shape
    low, high = _range(tensor, limits)
    least_step = 0.05 if is_real else 1
    if is_positive:
        low = min(max(low, tensor.zero_point + least_step), high)
    spread = high - low
    if pattern in ("lowest", "highest"):
        values = np.full(shape, low if pattern == "lowest" else high)
    elif pattern == "uniform":
        values = random.uniform(
            low - (0 if is_real else 0.5), high + (0 if is_real else 0.5), shape
        )
    elif pattern == "narrow":
        values = random.normal(np.clip(tensor.zero_point, low, high), spread / 32, shape)
    elif pattern == "wide":
        values = random.normal((low + high) / 2, spread / 6, shape)
    elif pattern == "extremes":
        values = random.choice([low, high], shape)
    else:
        places = zip(np.indices(shape, sparse=True), shape, strict=True)
        phase = sum(
            random.uniform(0, 6.3) + random.uniform(0, 12) * at / size for at, size in places
        )
        values = np.asarray(low + spread * (1 + np.sin(phase)) / 2)
    values = np.clip(values if is_real else np.round(values), low, high)
    for excluded in (limit.excluded for limit in limits if limit.excluded is not None):
        nearest = excluded + least_step if excluded + least_step <= high else excluded - least_step
        values = np.where(np.abs(values - excluded) < least_step, nearest, values)
    return np.asarray(values, tensor.dtype)


def _range(tensor: Tensor, limits: list[Domain]) -> tuple[float, float]:
    low: float = max((limit.low for limit in limits), default=-np.inf)
    high: float = min((limit.high for limit in limits), default=np.inf)
    is_bounded = bool(np.isfinite([low, high]).all())
    if tensor.dtype == FLOAT32:
        least, most = (low, high) if is_bounded else (-1.0, 1.0)
    elif tensor.dtype == BOOL:
        least, most = 0, 1
    else:
        least, most = np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max
        if tensor.dtype.itemsize > 2 and not is_bounded:
            least, most = max(least, -PLAIN_INTEGER_REACH), PLAIN_INTEGER_REACH
    low = min(max(low, least), most)
    return low, max(min(high, most), low)
