"""The HTML report, as a browser lays it out."""

import numpy as np
import pytest
from PIL import Image

import mcusplit
from mcusplit.ir.graph import FLOAT32
from support.browser import chromium, look
from support.builder import Builder
from support.environment import cli, edited_board
from support.networks import bottlenecks

pytestmark = pytest.mark.usefixtures("wheel")
HOSTILE = '</td></title><script>document.title = 1</script><img src=x>"\' onclick="&amp;{{ 1 / 0 }}'
VERDICT = "page.querySelector('#verdict').innerText"
NODES = "all('.layers circle').map(x => getComputedStyle(x).fill)"


def test_a_run_shows_its_devices_links_wires_and_layers(tmp_path):
    net, page = Builder(1, FLOAT32), tmp_path / "report.html"
    stem = net.conv(net.input(1, 6, 7, 3), 8)
    net.dense(net.add(stem, net.conv(stem, 8)), 2)
    options = {"link": "chain", "split_at": [1], "calibration": "random", "profile": True}
    result = mcusplit.run(
        net.save(tmp_path), ["qemu-m4"] * 2, tmp_path / "out", report=page, **options
    )
    found = look(
        page,
        verdict=VERDICT,
        nodes=NODES,
        links="all('#links tr').slice(1).map(x => x.cells[2].innerText)",
        wires="all('#wires tr').length - 1",
        text="page.body.innerText",
        charts="all('.chart').map(x => x.getBBox().height)",
        fetched="all('[src], link, script').length",
    )
    assert found["verdict"].startswith("Verified")
    assert "in emulation" in found["verdict"]
    assert found["nodes"][0] == found["nodes"][1] != found["nodes"][2] == found["nodes"][3]
    assert (found["links"], found["wires"], found["fetched"]) == (["126", "672", "84"], 3, 0)
    for device in result.devices:
        figures = (device.flash_bytes, device.ram_bytes, device.profile.layers[0].time)
        assert all(f"{figure:,}" in found["text"] for figure in figures)
    assert f"{result.quantization.layers[-1].relative_error:.1%}" in found["text"]
    assert len(found["charts"]) == 4
    assert min(found["charts"]) > 90


def test_500_layers_stay_readable_and_names_stay_text(tmp_path):
    net, page = Builder(), tmp_path / "report.html"
    tensors = [net.input(1, 8)]
    for _ in range(249):
        operands = [net.dense(tensors[-1], 8, gain=0.5), net.pick(*tensors[-30:])]
        tensors.append(net.layer("ADD", operands, net.activation((1, 8)), "AddOptions"))
    net.dense(tensors[-1], 8)
    net.layer("RELU", net.layers[-1].outputs, net.activation((1, 8), name=HOSTILE + "x" * 300))
    model = net.save(tmp_path, name="<b>&amp;")
    board = edited_board("qemu-m4", tmp_path, ("format = 1", "format = 1\nname = '<i>m4'"))
    cli("analyze", model, *["--board", board] * 3, "--parts", 3, "--report", page)
    found = look(
        page,
        width=1000,
        heights="[...new Set(all('.layers tbody tr[id]').map(x => x.offsetHeight))]",
        nodes=NODES,
        overflow="page.documentElement.scrollWidth - page.documentElement.clientWidth",
        last="page.querySelector('#row499').cells[3].title",
        titles="[page.title, ...all('h1, h3').map(x => x.innerText)]",
        planted="all('script, img, b, [onclick]').length",
    )
    assert 20 <= min(found["heights"]) <= max(found["heights"]) <= 24
    assert (found["overflow"], found["planted"]) == (0, 0)
    assert (len(found["nodes"]), len(set(found["nodes"]))) == (500, 3)
    assert found["last"].startswith(HOSTILE)
    assert found["titles"][:3] == ["<b>&amp;: mcusplit report", "<b>&amp;", "Device 0: <i>m4"]
    chromium(
        tmp_path, f"--screenshot={tmp_path / 'shot.png'}", "--window-size=1200,900", page.as_uri()
    )
    pixels = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB")).reshape(-1, 3)
    for colour in ((47, 116, 192), (217, 115, 13), (27, 138, 107)):
        assert (pixels == colour).all(1).sum() > 2000


def test_a_failure_is_on_the_page(tmp_path):
    model, page = bottlenecks().save(tmp_path), tmp_path / "report.html"
    for command in (["analyze"], ["run", "-o", tmp_path / "out"]):
        page.write_text("An earlier run passed.")
        cli(*command, model, "--board", "qemu-m4:ram=2K", "--report", page, status=2)
        assert "It does not fit" in page.read_text()
    assert look(page, over="all('.over').map(x => x.innerText)")["over"][0].startswith(
        "RAM, estimated"
    )
    cli(
        "run",
        model,
        "--board",
        "host",
        "-o",
        tmp_path / "out",
        "--report",
        page,
        "--max-latency",
        "1us",
        status=1,
    )
    assert "<strong>Failed" in page.read_text()
    cli("analyze", model, "--report", page)
    assert "No board was named" in page.read_text()
    assert (
        "folder that exists" in cli("analyze", model, "--report", tmp_path / "a/b", status=2).stderr
    )
