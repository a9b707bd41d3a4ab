"""Digests of all that the kernels' fitted costs depend on."""

import hashlib
import re

from mcusplit.base import resources
from mcusplit.compiler.kernels import Lowering, Step
from mcusplit.compiler.kernels.families import family_named, family_names
from mcusplit.ir.ops import interpret_all
from support.cost_corpus import probe_graphs


def kernel_digests(family):
    """Of each one's C and assembly without their comments, and of the terms that it states for some
    layers. By the names of their fits."""
    steps = [step for step in probe_steps(family) if type(step.kernel) in family.kernels]
    prefixes = {routine.template.partition("_")[0] for x in steps for routine in x.kernel.routines}
    templates = [
        x
        for prefix in sorted(prefixes)
        for x in sorted(resources.TEMPLATES.glob(f"native/{prefix}_*"))
    ]

    def digest(name):
        terms = [
            (x.kernel.size_facts(), {k: round(n, 3) for k, n in x.kernel.work(x.rows).items()})
            for x in steps
            if x.kernel.fit_name() == name
        ]
        code = [
            re.sub(
                r"/\*.*?\*/|\{#.*?#\}|^ *@[^\n]*|\s",
                "",
                _as_compiled(path, family),
                flags=re.DOTALL | re.MULTILINE,
            )
            for path in (*_headers(family, name), *templates)
        ]
        return hashlib.sha256(repr((terms, code)).encode()).hexdigest()[:16]

    return {kernel.fit_name(): digest(kernel.fit_name()) for kernel in family.kernels}


def probe_steps(family):
    for graph in probe_graphs():
        actions = Lowering(graph, interpret_all(graph), family).actions(graph.layers)
        yield from (action for action in actions if isinstance(action, Step))


def _as_compiled(path, family):
    """Without the blocks that only other families turn on."""
    text = path.read_text()
    for other in {*map(family_named, family_names())} - {*family.chain}:
        if other.macro:
            text = re.sub(rf"#ifdef {other.macro}\b.*?#endif", "", text, flags=re.DOTALL)
    return text


def _headers(family, name):
    found, waiting = set(), [f"mcs_{x.name}.h" for x in family.kernels if x.fit_name() == name]
    while waiting:
        path = resources.FIRMWARE / "kernels" / waiting.pop()
        if path.exists() and path not in found:
            found.add(path)
            waiting += re.findall(r'#include "(.*?)"', _as_compiled(path, family))
    return sorted(found)
