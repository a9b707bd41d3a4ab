"""The kernels in firmware/kernels as objects that declare themselves, and the choice among them."""

from mcusplit.compiler.kernels.arguments import Constant, Parameter, Role, Scratch
from mcusplit.compiler.kernels.declaration import Kernel, Terms
from mcusplit.compiler.kernels.effort import LEAN, Effort
from mcusplit.compiler.kernels.families import family_named
from mcusplit.compiler.kernels.families.portable.movement import pull_step
from mcusplit.compiler.kernels.family import Family, KnownAnswer
from mcusplit.compiler.kernels.lowering import Lowering, reset_steps
from mcusplit.compiler.kernels.rows import Access, RowForm
from mcusplit.compiler.kernels.step import Action, Alias, Block, Function, Sharing, Step
from mcusplit.compiler.kernels.structs import Routine

__all__ = [
    "LEAN",
    "Access",
    "Action",
    "Alias",
    "Block",
    "Constant",
    "Effort",
    "Family",
    "Function",
    "Kernel",
    "KnownAnswer",
    "Lowering",
    "Parameter",
    "Role",
    "Routine",
    "RowForm",
    "Scratch",
    "Sharing",
    "Step",
    "Terms",
    "family_named",
    "pull_step",
    "reset_steps",
]
