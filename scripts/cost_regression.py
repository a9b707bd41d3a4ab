"""Turns measurements into a family's fit, for fit_costs.py."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from cost_measurements import Measurements
from scipy.optimize import nnls

from mcusplit.compiler.costs.fits import FamilyFit, InterfaceFit, KernelFit, VariantFit
from mcusplit.compiler.kernels import Family, Function, Terms
from mcusplit.ir.graph import Array
from support.cost_digest import family_digest

RIDGE = 2.0
# Facts that change a size by less are left out, and the others take their share.
SMALLEST_LOGARITHM = 0.03
FEWEST_SAMPLES = 3


def _matrix(rows: Sequence[Terms]) -> tuple[Array, Array]:
    names = sorted({name for row in rows for name in row})
    return np.array(names), np.array([[row.get(x, 0) for x in names] for row in rows], np.float64)


def fit_rates(samples: Sequence[tuple[Terms, float]]) -> tuple[Terms, float]:
    """Rates of zero or more with the least relative error, and that error."""
    names, counts = _matrix([terms for terms, _ in samples])
    scaled = counts / np.array([total for _, total in samples])[:, None]
    rates, residual = nnls(scaled, np.ones(len(samples)))
    rounded = (float(f"{rate:.3g}") for rate in rates)
    return dict(zip(names.tolist(), rounded, strict=True)), float(residual / len(samples) ** 0.5)


def _work(samples: Sequence[tuple[Terms, float]]) -> Terms:
    return {name: rate for name, rate in fit_rates(samples)[0].items() if rate} if samples else {}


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


def fit_family(family: Family, found: Measurements) -> FamilyFit:
    sizes: dict[str, dict[Function, int]] = defaultdict(dict)
    for function, size in found.function_bytes.items():
        if type(function.kernel) in family.kernels:
            sizes[function.kernel.name][function] = size
    times: dict[str, list[tuple[Terms, float]]] = defaultdict(list)
    for kernel, work, count in found.times:
        for key in {kernel.name, kernel.variant}:
            times[key].append((work, count))
    kernels, helpers = {}, set[str]()
    for name, own in sorted(sizes.items()):
        weights, deviations = fit_sizes(own)
        helpers.update(*(found.helpers[variant] for variant in deviations))
        variants = {
            variant: VariantFit(
                deviation,
                " ".join(sorted(found.helpers[variant])),
                _work(times[variant]) if len(deviations) > 1 else {},
            )
            for variant, deviation in deviations.items()
        }
        kernels[name] = KernelFit(weights, variants, _work(times[name]))
    routines = {x for own in sizes.values() for function in own for x in function.kernel.routines}
    ratios = [size / x.code_bytes for x, size in found.routine_bytes.items() if x in routines]
    interface = None
    if family.fallback is None:
        rates, error = fit_rates(found.interfaces)
        interface = InterfaceFit(**rates, deviation=round(error, 3))
    return FamilyFit(
        family_digest(family),
        kernels,
        round(float(np.quantile(ratios, 0.9)), 3) if ratios else 1,
        {x: size for x in sorted(helpers) if (size := found.helper_bytes[x][0])},
        {x: size for x in sorted(helpers) if (size := found.helper_bytes[x][1])},
        interface,
    )
