"""A module for each family of kernels. Nothing lists them: a board file names one."""

import functools
import importlib
import pkgutil

from mcusplit.base.errors import InputError
from mcusplit.compiler.kernels.family import Family


def family_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


@functools.cache
def family_named(name: str) -> Family:
    if name not in family_names():
        raise InputError(
            f"There are no kernels named {name!r}. In the board file, choose from: "
            f"{', '.join(family_names())}."
        )
    family: Family = importlib.import_module(f"{__name__}.{name}").FAMILY
    return family
