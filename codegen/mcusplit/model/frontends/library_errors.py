"""Keras, TensorFlow, onnx and protobuf raise every kind of exception, with very long messages."""

import contextlib
from collections.abc import Callable, Iterator

from mcusplit.base.errors import InputError, McusplitError

MESSAGE_LENGTH = 400


@contextlib.contextmanager
def explained(
    action: str,
    advice: str,
    kind: type[InputError] = InputError,
    summarize: Callable[[str], str] = str.strip,
) -> Iterator[None]:
    try:
        yield
    except McusplitError:
        raise
    except Exception as error:
        reason = summarize(str(error))[:MESSAGE_LENGTH] or type(error).__name__
        raise kind(f"Cannot {action}: {reason}\n{advice}") from error
