"""A microWakeWord manifest, which names a model and says how it listens."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from mcusplit.base.errors import InputError
from mcusplit.model.samples.files import read_json
from mcusplit.model.samples.format import Preprocessing

_Count = Annotated[int, msgspec.Meta(ge=1, le=1000)]


class _Settings(msgspec.Struct):
    probability_cutoff: Annotated[float, msgspec.Meta(ge=0, lt=1)]
    # Version 1 has the second name, and no step.
    sliding_window_size: _Count | None = None
    sliding_window_average_size: _Count | None = None
    feature_step_size: _Count = 20


class Manifest(msgspec.Struct):
    type: Literal["micro"]
    wake_word: Annotated[str, msgspec.Meta(min_length=1)]
    model: Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]+\Z")]
    micro: _Settings
    version: Literal[1, 2] = 1

    @staticmethod
    def at(model: object) -> "Manifest | None":
        if not isinstance(model, str | os.PathLike) or Path(model).suffix.lower() != ".json":
            return None
        try:
            return msgspec.convert(read_json(Path(model)), Manifest)
        except OSError as error:
            raise InputError(f"Cannot read {model}: {error.strerror}. Check the path.") from error
        except msgspec.ValidationError as error:
            raise InputError(
                f"{model} is no microWakeWord manifest: {error}. Correct it, or give the model itself."
            ) from error

    def model_path(self, manifest: Path) -> Path:
        """One that is named by a web address is looked for beside the manifest."""
        return manifest.parent / (
            self.model.rpartition("/")[2] if "://" in self.model else self.model
        )

    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        """The user's own come first."""
        settings, preprocessing = self.micro, given.get("preprocessing") or Preprocessing()
        front_end = preprocessing.front_end or f"microwakeword:step={settings.feature_step_size}ms"
        own = {
            "threshold": settings.probability_cutoff,
            "smoothing": settings.sliding_window_size or settings.sliding_window_average_size or 1,
            "class_labels": [self.wake_word],
            "state": "keep",
        }
        stated = {name: value for name, value in given.items() if value is not None}
        return (
            own
            | stated
            | {"preprocessing": msgspec.structs.replace(preprocessing, front_end=front_end)}
        )
