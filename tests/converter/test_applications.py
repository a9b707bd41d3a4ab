import numpy as np
import pytest

from mcusplit.frontends import load_model
from mcusplit.ops import Reference
from mcusplit.samples import seeded_samples
from support.checks import assert_reference_is_right, assert_runs_whole_and_split
from support.keras_models import APPLICATIONS, convert_application

CASES = [(name, "int8") for name in APPLICATIONS] + [
    ("unet", "float"),
    ("transformer", "float"),
    ("tcn", "int16"),
]


@pytest.mark.parametrize(("name", "mode"), CASES)
def test_an_application_runs_unedited(name, mode, tmp_path):
    path = convert_application(name, tmp_path, mode)
    graph = load_model(path).graph
    values = Reference(graph).run(next(iter(seeded_samples(graph, 1))))
    # The comparison means little if activations have collapsed to a few values.
    varieties = [len(np.unique(array)) for array in values.values() if array.size >= 256]
    assert np.quantile(varieties, 0.1) >= 20

    assert_reference_is_right(path, 2)
    # EfficientNet-B0's weights alone fill a board's 4 MiB.
    result = assert_runs_whole_and_split(
        path, tmp_path, samples=2, m4_count=1 + (name == "efficientnet_b0")
    )
    (outputs,) = result.outputs.values()
    assert (outputs[0] != outputs[1]).any()
