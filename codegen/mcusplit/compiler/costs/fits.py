"""What scripts/fit_costs.py measured: a file in `fitted` for each family of kernels on each core."""

import functools
import math
from pathlib import Path

import msgspec

from mcusplit.base.errors import InputError, McusplitError
from mcusplit.base.progress import notice
from mcusplit.base.records import Record
from mcusplit.compiler.kernels import Kernel, Terms

FITTED = Path(__file__).with_name("fitted")


class Rates(Record, frozen=True, omit_defaults=True, kw_only=True):
    """For each term of a kernel's work. All are empty where it was too quick to time."""

    work: Terms = msgspec.field(default_factory=dict)
    """Instructions. The others are for the cores that have a timing model."""
    cycles: Terms = msgspec.field(default_factory=dict)
    """With no wait states."""
    code_fetches: Terms = msgspec.field(default_factory=dict)
    """Bytes that are waited for, behind the caches of one real board, as is the next."""
    constant_fetches: Terms = msgspec.field(default_factory=dict)
    """Where the constants do not all fit the cache."""


class VariantFit(Rates, frozen=True, omit_defaults=True):
    deviation: float
    """Of its size, as a share."""
    helpers: str = ""
    """The library symbols that it pulls in, with spaces between them."""


class KernelFit(Rates, frozen=True, omit_defaults=True):
    """Its rates are for a variant with none of its own."""

    size: Terms
    """Its bytes are e to the sum of those that apply."""
    variants: dict[str, VariantFit]

    def function_bytes(self, kernel: Kernel) -> int:
        return round(math.exp(sum(self.size.get(fact, 0) for fact in kernel.size_facts())))

    def code_bytes(self, kernel: Kernel) -> int:
        """With its routines."""
        return self.function_bytes(kernel) + sum(each.code_bytes for each in kernel.routines)

    def rates(self, kernel: Kernel) -> Rates:
        own = self.variants.get(kernel.variant)
        return own if own and own.work else self


class InterfaceFit(Record, frozen=True):
    """Bytes of the C interface: for the device, and for each group, tensor and so on."""

    device: float
    groups: float
    tensors: float
    axes: float
    steps: float
    arguments: float
    deviation: float


class FamilyFit(Record, frozen=True, omit_defaults=True):
    digests: dict[str, str]
    """Of each kernel as it was measured, by which a test knows that its fit is stale."""
    kernels: dict[str, KernelFit]
    routine_scale: float = 1
    helper_flash_bytes: dict[str, int] = msgspec.field(default_factory=dict)
    helper_ram_bytes: dict[str, int] = msgspec.field(default_factory=dict)
    interface: InterfaceFit | None = None
    """With the portable family alone."""


def fit_path(family: str, core: str) -> Path:
    return FITTED / family / f"{core}.toml"


def fitted_cores(family: str) -> list[str]:
    return sorted(path.stem for path in FITTED.glob(f"{family}/*.toml"))


@functools.cache
def load_fit(family: str, core: str) -> FamilyFit:
    if core not in fitted_cores("portable"):
        raise InputError(
            f"There are no costs named {core!r}. In the board file, choose from: "
            f"{', '.join(fitted_cores('portable'))}."
        )
    cores = fitted_cores(family)
    if not cores:
        raise McusplitError(f"The {family} kernels have no fitted costs. Run `make costs`.")
    if core not in cores:
        notice(
            f"The {family} kernels were not measured on {core}, so their size and time are estimated "
            f"as on {cores[0]}."
        )
        core = cores[0]
    return msgspec.toml.decode(fit_path(family, core).read_bytes(), type=FamilyFit)
