"""Gives each verb a signature and a docstring that show its options."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from mcusplit.options.declaration import declared
from mcusplit.options.verbs import BoardsOption

_Verb = TypeVar("_Verb", bound=Callable[..., Any])
_OWN_ARGUMENTS = {
    "model": "A path, a Keras model, an ONNX ModelProto or a Partition.",
    "boards": declared(BoardsOption)["boards"].help,
    "output": "Where to write.",
    "folder": "A generated project.",
    "golden": "What `record` wrote.",
    "progress": "Called with a step's name, the units done and the units in all.",
}


def documented(kind: type) -> Callable[[_Verb], _Verb]:
    """For a function that takes `kind` as its `**options`."""

    def decorate(verb: _Verb) -> _Verb:
        signature, options = inspect.signature(verb), declared(kind)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for name, option in options.items()
        ]
        helps = {each.name: _OWN_ARGUMENTS[each.name] for each in own}
        helps |= {name: option.help for name, option in options.items()}
        lines = (
            textwrap.fill(f"{name}: {text}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for name, text in helps.items()
        )
        verb.__doc__ = "\n".join([inspect.getdoc(verb) or "", "", "Args:", *lines])
        vars(verb)["__signature__"] = signature.replace(parameters=[*own, *keywords])
        return verb

    return decorate
