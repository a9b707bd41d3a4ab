"""Turns measurements into a family's fit, for fit_costs.py."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from cost_measurements import Measurements, Timed
from msgspec.structs import asdict, replace
from scipy.optimize import nnls

from mcusplit.compiler.costs.fits import FamilyFit, InterfaceFit, KernelFit, Rates, VariantFit
from mcusplit.compiler.costs.flash import Flash
from mcusplit.compiler.costs.speed import RUN_CODE_SHARE, Load
from mcusplit.compiler.kernels import Family, Function, Terms
from mcusplit.compiler.kernels.declaration import summed
from mcusplit.ir.graph import Array
from mcusplit.target.board import Timing
from support.cost_digest import kernel_digests

RIDGE = 2.0
# Facts that change a size by less are left out, and the others take their share.
SMALLEST_LOGARITHM = 0.03
FEWEST_SAMPLES = 3
# A layer of this many instructions counts half as much as a long one. Long ones make a model's time.
SHORT_INSTRUCTIONS = 20_000
# How strongly a variant's rates are drawn to its kernel's, in samples.
PRIOR_WEIGHT = 0.03


class Observation(NamedTuple):
    terms: Terms
    amount: float
    scale: float
    """An error of this size counts as one."""


def _matrix(rows: Sequence[Terms]) -> tuple[Array, Array]:
    names = sorted({name for row in rows for name in row})
    return np.array(names), np.array([[row.get(x, 0) for x in names] for row in rows], np.float64)


def fit_rates(samples: Sequence[Observation], prior: Terms | None = None) -> tuple[Terms, float]:
    """Rates of zero or more with the least error, and that error. Those that the samples leave
    open are the prior's."""
    names, counts = _matrix([each.terms for each in samples])
    amounts, scales = np.array([each[1:] for each in samples]).T
    scaled, wanted = counts / scales[:, None], amounts / scales
    lengths = np.linalg.norm(scaled, axis=0)
    names, scaled, lengths = names[lengths > 0], scaled[:, lengths > 0], lengths[lengths > 0]
    if not names.size:
        return prior or {}, 0
    pull = PRIOR_WEIGHT * (prior is not None) / len(samples) ** 0.5
    expected = np.array([(prior or {}).get(name, 0) for name in names]) * lengths
    rates, residual = nnls(
        np.vstack([scaled / lengths, pull * np.eye(len(names))]),
        np.concatenate([wanted, pull * expected]),
        maxiter=100 * len(names),
    )
    rounded = (float(f"{rate:.3g}") for rate in rates / lengths)
    found = (prior or {}) | dict(zip(names.tolist(), rounded, strict=True))
    return found, float(residual / len(samples) ** 0.5)


def _observations(
    layer: Timed, code_bytes: Callable[[Load], int], timing: Timing | None
) -> dict[str, Observation]:
    """By the members of `Rates`. Errors in the waits count as shares of the layer's whole time."""
    counts, work = layer.counts, summed(load.work for load in layer.loads)
    leniency = (1 + SHORT_INSTRUCTIONS / counts.instructions) ** 0.5
    found = {"work": Observation(work, counts.instructions, leniency * counts.instructions)}
    if timing is None:
        return found
    flash, scale = Flash(timing), leniency * counts.total
    code_cost, constant_cost = flash.cycles_per_code_byte, flash.cycles_per_constant_byte
    first_bytes = RUN_CODE_SHARE * sum(map(code_bytes, layer.loads))
    found["cycles"] = Observation(work, counts.core, leniency * counts.core)
    found["code_fetches"] = Observation(
        work, counts.code_waits / code_cost - first_bytes, scale / code_cost
    )
    if not any(flash.holds(load.constant_bytes, code_bytes(load)) for load in layer.loads):
        reading = summed(load.reading for load in layer.loads)
        found["constant_fetches"] = Observation(
            reading, counts.constant_waits / constant_cost, scale / constant_cost
        )
    return found


def fit_times(
    layers: Sequence[Timed], fit: KernelFit, timing: Timing | None, prior: Rates | None = None
) -> dict[str, Terms]:
    """The members of `Rates`."""
    samples: dict[str, list[Observation]] = defaultdict(list)
    for layer in layers:
        for name, each in _observations(layer, lambda x: fit.code_bytes(x.kernel), timing).items():
            samples[name].append(each)
    priors = {x: asdict(prior)[x] for x in Rates.__struct_fields__} if prior and layers else {}
    found = priors | {name: fit_rates(own, priors.get(name))[0] for name, own in samples.items()}
    return {name: {x: rate for x, rate in rates.items() if rate} for name, rates in found.items()}


def fit_sizes(sizes: dict[Function, int]) -> tuple[Terms, dict[str, float]]:
    """Ridge regression on the logarithm, as the loops that are kept multiply one another. With each
    variant's error on functions that were left out."""
    names, facts = _matrix([dict.fromkeys(each.kernel.size_facts(), 1.0) for each in sizes])
    variants, logarithms = np.array([x.kernel.variant for x in sizes]), np.log([*sizes.values()])
    penalties = np.where(names == "always", 1e-6, np.where(np.isin(names, variants), 0.1, RIDGE))

    def solver(kept: Array) -> Array:
        used = facts[:, kept]
        return np.asarray(np.linalg.solve(used.T @ used + np.diag(penalties[kept]), used.T))

    everything = solver(np.ones(len(names), bool))
    # Judged before any fact is dropped, since choosing them by these sizes would flatter it.
    leverages = np.einsum("ij,ji->i", facts, everything)
    errors = (logarithms - facts @ everything @ logarithms) / np.maximum(1 - leverages, 0.05)
    kept = np.abs(everything @ logarithms) >= SMALLEST_LOGARITHM
    weights = (solver(kept) @ logarithms).round(3)

    def deviation(variant: str) -> float:
        own = errors[variants == variant]
        return round(
            float(np.sqrt(np.mean((own if len(own) >= FEWEST_SAMPLES else errors) ** 2))), 3
        )

    return (
        dict(zip(names[kept].tolist(), weights.tolist(), strict=True)),
        {variant: deviation(variant) for variant in sorted(set(variants.tolist()))},
    )


def fit_family(
    family: Family, found: Measurements, timing: Timing | None, kept: FamilyFit | None
) -> FamilyFit:
    """`timing` is that which the times were measured with. `kept` has the fits that still hold."""
    sizes: dict[str, dict[Function, int]] = defaultdict(dict)
    for function, size in found.function_bytes.items():
        name = function.kernel.fit_name()
        if type(function.kernel) in family.kernels and not (kept and name in kept.kernels):
            sizes[name][function] = size
    times: dict[str, list[Timed]] = defaultdict(list)
    for layer in found.times:
        for key in {layer.kernel.fit_name(), layer.kernel.variant}:
            times[key].append(layer)
    kernels, helpers = {}, set[str]()
    for name, own in sorted(sizes.items()):
        weights, deviations = fit_sizes(own)
        helpers.update(*(found.helpers[variant] for variant in deviations))
        fit = KernelFit(weights, {})
        fit = replace(fit, **fit_times(times[name], fit, timing))
        variants = {
            variant: VariantFit(
                deviation,
                " ".join(sorted(found.helpers[variant])),
                **fit_times(times[variant] if len(deviations) > 1 else [], fit, timing, fit),
            )
            for variant, deviation in deviations.items()
        }
        kernels[name] = replace(fit, variants=variants)
    routines = {x for own in sizes.values() for function in own for x in function.kernel.routines}
    ratios = [size / x.code_bytes for x, size in found.routine_bytes.items() if x in routines]
    scales = [round(float(np.quantile(ratios, 0.9)), 3)] if ratios else []
    flash_bytes, ram_bytes = (
        {x: size for x in sorted(helpers) if (size := found.helper_bytes[x][place])}
        for place in (0, 1)
    )
    if kept:
        return FamilyFit(
            kernel_digests(family),
            dict(sorted((kept.kernels | kernels).items())),
            max([kept.routine_scale, *scales]),
            dict(sorted((kept.helper_flash_bytes | flash_bytes).items())),
            dict(sorted((kept.helper_ram_bytes | ram_bytes).items())),
            kept.interface,
        )
    interface = None
    if family.fallback is None:
        rates, error = fit_rates([Observation(x, size, size) for x, size in found.interfaces])
        interface = InterfaceFit(**rates, deviation=round(error, 3))
    return FamilyFit(
        kernel_digests(family), kernels, max(scales, default=1), flash_bytes, ram_bytes, interface
    )
