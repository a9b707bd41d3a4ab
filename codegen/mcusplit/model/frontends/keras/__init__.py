"""Keras 2 and Keras 3 models. They enter the graph through TensorFlow's float conversion."""

from pathlib import Path

from mcusplit.model.frontends.keras.inspection import inspect_file
from mcusplit.model.frontends.keras.quiet import quietly
from mcusplit.model.frontends.source import Loading, Source


def open_keras(model: object, loading: Loading) -> Source:
    # The file is inspected before TensorFlow is imported, so a refusal is quick.
    major_version = inspect_file(model, loading) if isinstance(model, Path) else None
    with quietly():
        from mcusplit.model.frontends.keras import loading as loader
        from mcusplit.model.frontends.keras.source import KerasSource

        if not isinstance(model, Path):
            return KerasSource(model, str(getattr(model, "name", "model")), loading)
        if major_version is None:
            return loader.plain_saved_model(model, loading)
        return KerasSource(
            loader.load_keras(model, major_version, loading), model.resolve().stem, loading
        )
