from pathlib import Path

import numpy as np
import pytest

IMAGES = Path(__file__).parents[2] / "codegen" / "mcusplit" / "cli" / "demo" / "test_images.npz"


@pytest.mark.parametrize("index", range(3))
def test_the_chain_recognises_an_image(device, index):
    with np.load(IMAGES) as data:
        brightness, label = data["images"][index] / 255, data["labels"][index]
    scores = device.infer(brightness)
    assert np.array_equal(scores, device.expected(brightness))
    assert scores.argmax() == label


def test_all_three_boards_take_part(device):
    assert len(device.devices) == 3
