import pytest

import mcusplit
from support.builder import Builder
from support.checks import assert_firmware_is_right
from support.environment import require_boards, shared_model
from support.networks import two_branches

pytestmark = pytest.mark.usefixtures("wheel")


@pytest.mark.parametrize(("count", "flash", "link"), [(3, "128K", "host"), (6, "64K", "chain")])
def test_ad01_runs_on_small_boards(count, flash, link, tmp_path):
    boards = [f"qemu-m4:flash={flash}"] * count
    result = assert_firmware_is_right(shared_model("ad01"), boards, tmp_path, link=link, samples=3)
    assert len(result.devices) == count


def test_resnet_runs_on_a_mixed_chain_in_renode(tmp_path):
    boards = ["renode-stm32f4", "renode-nrf52840", "renode-stm32f4"]
    require_boards(*boards)
    folder = tmp_path / "with space"
    result = assert_firmware_is_right(
        shared_model("resnet"),
        boards,
        folder,
        link="chain",
        objective="balance",
        samples=2,
        timeout_seconds=30,
    )
    estimates = mcusplit.analyze(
        shared_model("resnet"), boards, link="chain", objective="balance"
    ).devices
    for device, estimate in zip(result.devices, estimates, strict=True):
        assert estimate.instructions == pytest.approx(device.instructions, rel=0.15)
    assert not any("http" in path.read_text() for path in folder.glob("project/renode/*"))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "boards",
    [["qemu-m55", "qemu-m0", "qemu-rv32"], ["pico", "nucleo_f767zi", "megaatmega2560"]],
    ids=" ".join,
)
def test_a_branching_model_with_two_inputs_runs_on_a_chain_of_three(boards, tmp_path):
    require_boards(*boards)
    net, outputs = two_branches(300)
    assert_firmware_is_right(
        net.save(tmp_path, outputs),
        boards,
        tmp_path,
        link="chain",
        split_at=[1, 3],
        emulate=True,
        samples=3,
    )


def test_convolutions_too_large_for_a_board_are_split_by_channels(tmp_path, caplog):
    net = Builder()
    wide = net.conv(net.input(1, 3, 3, 16), 122)
    net.depthwise(wide, 2, kernel=(9, 9))
    assert_firmware_is_right(net.save(tmp_path), ["qemu-m0:flash=20K"] * 5, tmp_path, samples=2)
    assert "layer 0, 1 whole" in caplog.text
