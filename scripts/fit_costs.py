"""Fits the planner's cost model. Run it again whenever a kernel or a compiler changes:

    PYTHONPATH=tests python scripts/fit_costs.py [BOARD]...

It builds and runs the seeded corpus in tests/support/cost_corpus.py on each emulated core.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from cost_measurements import Measurements, measure_model

from mcusplit.compiler.backends import Tuning
from mcusplit.compiler.costs.model import FITTED, Fitted, SizeFit
from mcusplit.compiler.costs.terms import Terms, size_terms, variant
from mcusplit.compiler.costs.work import work_terms
from mcusplit.compiler.kernels import Kernel, Step
from mcusplit.ir.graph import Array
from support.cost_corpus import corpus, fused_corpus

RIDGE = 2.0
SMALLEST_LOGARITHM = 0.002
FEWEST_SAMPLES = 3


def matrix(rows: Sequence[Terms]) -> tuple[list[str], Array]:
    names = sorted({name for row in rows for name in row})
    return names, np.array([[row.get(name, 0) for name in names] for row in rows], np.float64)


def fit_rates(samples: Sequence[tuple[Terms, float]]) -> tuple[Terms, float]:
    """Rates of zero or more with the least relative error, and that error."""
    names, counts = matrix([terms for terms, _ in samples])
    totals = np.array([total for _, total in samples])
    scaled, rates = counts / totals[:, None], np.zeros(len(names))
    gram, target = scaled.T @ scaled, scaled.sum(0)
    for _ in range(2000):  # Coordinate descent, which keeps each rate in bounds.
        for i in np.flatnonzero(gram.diagonal()):
            rates[i] = max(0, rates[i] + (target[i] - gram[i] @ rates) / gram[i, i])
    error = float(np.sqrt(np.mean((scaled @ rates - 1) ** 2)))
    return {name: round(float(rate), 3) for name, rate in zip(names, rates, strict=True)}, error


def fit_sizes(sizes: dict[Kernel, int]) -> SizeFit:
    """Ridge regression on the logarithm, as the loops that are kept multiply one another."""
    names, facts = matrix([dict.fromkeys(size_terms(kernel), 1.0) for kernel in sizes])
    variants = np.array([variant(kernel) for kernel in sizes])
    penalties = [1e-6 if name == "always" else 0.1 if name in variants else RIDGE for name in names]
    solver = np.linalg.solve(facts.T @ facts + np.diag(penalties), facts.T)
    logarithms = np.log(list(sizes.values()))
    weights = solver @ logarithms
    leverages = np.einsum("ij,ji->i", facts, solver)
    left_out_errors = (logarithms - facts @ weights) / np.maximum(1 - leverages, 0.05)

    def deviation(name: str) -> float:
        own = left_out_errors[variants == name]
        errors = own if len(own) >= FEWEST_SAMPLES else left_out_errors
        return round(float(np.sqrt(np.mean(errors**2))), 3)

    return SizeFit(
        {
            n: round(float(w), 3)
            for n, w in zip(names, weights, strict=True)
            if abs(w) > SMALLEST_LOGARITHM
        },
        {str(name): deviation(name) for name in sorted(set(variants))},
    )


def summed_terms(steps: Sequence[Step]) -> Terms:
    terms: Counter[str] = Counter()
    for step in steps:
        terms.update(work_terms(step))
    return dict(terms)


def fit(found: Measurements) -> Fitted:
    kernels: dict[str, dict[Kernel, int]] = defaultdict(dict)
    for kernel, size in found.kernel_bytes.items():
        kernels[kernel.name][kernel] = size
    work = {
        name: fit_rates([(summed_terms(steps), count) for steps, count in samples])
        for name, samples in sorted(found.work.items())
    }
    for name, (_, error) in work.items():
        if len(found.work[name]) >= 20:
            print(f"  {name}: {len(found.work[name])} layers, instructions off by {error:.1%}")
    interface, deviation = fit_rates(found.interfaces)
    ratios = [size / routine.code_bytes for routine, size in found.routine_bytes.items()]
    return Fitted(
        {name: fit_sizes(sizes) for name, sizes in sorted(kernels.items())},
        {name: {k: v for k, v in rates.items() if v} for name, (rates, _) in work.items()},
        {name: sorted(symbols) for name, symbols in sorted(found.helpers.items())},
        dict(sorted(found.helper_bytes.items())),
        round(float(np.quantile(ratios, 0.9)), 3) if ratios else 1,
        interface,
        round(deviation, 3),
    )


def measure(board: str) -> Measurements:
    found, plain = Measurements(), Tuning(prune=False)
    with tempfile.TemporaryDirectory() as scratch:
        for net, per_layer, bits in corpus():
            path = net.save(Path(scratch))
            measure_model(path, board, found, per_layer=per_layer, bits=bits, tuning=plain)
        for net, bits in fused_corpus():
            tuning = Tuning(optimize="ram", stream_input=True, prune=False)
            measure_model(
                net.save(Path(scratch)), board, found, per_layer=False, bits=bits, tuning=tuning
            )
    return found


def main() -> None:
    for board in sys.argv[1:] or sorted(path.stem for path in FITTED.glob("*.json")):
        print(board, flush=True)
        (FITTED / f"{board}.json").write_bytes(msgspec.json.encode(fit(measure(board))) + b"\n")


if __name__ == "__main__":
    main()
