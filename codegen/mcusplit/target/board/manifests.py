"""Boards from the manifests of the user's PlatformIO installation, as the values of a board file."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mcusplit.base.errors import InputError

# The bundled board that each is most like. ESP32 manifests overstate static RAM, so that is the base's.
_BASES_BY_CHIP = {
    "esp32": "esp32dev",
    "esp32s3": "esp32-s3-devkitc-1",
    "esp32c3": "esp32-c3-devkitm-1",
    "esp32c6": "esp32-c6-devkitc-1",
}
_BASES_BY_CORE = {
    r"cortex-m0(plus|\+)?|cortex-m23": "cortex-m0plus",
    "cortex-m3": "cortex-m3",
    "cortex-m4f?": "cortex-m4",
    "cortex-m7": "cortex-m7",
    "cortex-m33": "cortex-m33",
    "cortex-m55": "cortex-m55",
    "cortex-m85": "cortex-m85",
    r"rv32i?ma?f?c\w*|esp32(c\d+|h2|p4)": "rv32imc",
    r"atmega\w+|at90(can|usb(64|128))\w*": "avr",
}
_APP_BYTES_BY_PARTITIONS = {
    "default_8MB.csv": 3_342_336,
    "default_16MB.csv": 6_553_600,
    "huge_app.csv": 3_145_728,
}
_DEFAULT_APP_BYTES = 1_310_720
_PROTOCOLS_BY_PORT = ("esptool", "arduino", "wiring", "avr109", "sam-ba", "nrfutil", "serial")


class _CoreOverhead(NamedTuple):
    """On the high side of what the bundled boards' Arduino cores take."""

    flash_bytes: int
    ram_bytes: int
    stack_bytes: int


_AVR_CORE = _CoreOverhead(32768, 512, 2048)
_STM32_CORE = _CoreOverhead(32768, 4096, 2048)
_ANY_CORE = _CoreOverhead(98304, 65536, 32768)
_ESP_IDF_FLASH_BYTES = 262144


class _Build(msgspec.Struct):
    mcu: str = ""
    cpu: str = ""
    march: str = ""
    core: str = ""
    f_cpu: str | int = ""
    partitions: str = ""
    extra_flags: str | list[str] = ""
    arduino: dict[str, Any] = {}
    hwids: list[list[str]] = []


class _Upload(msgspec.Struct):
    maximum_size: int
    maximum_ram_size: int
    protocol: str = "esptool"


class _Manifest(msgspec.Struct):
    name: str
    build: _Build
    upload: _Upload
    frameworks: list[str] = []
    platform: str = ""


class _Platform(msgspec.Struct):
    name: str


class _Origin(msgspec.Struct):
    """Of a package that PlatformIO has installed."""

    version: str
    spec: dict[str, Any]


def installed() -> dict[str, Path]:
    """By id. As in PlatformIO, the project's and the user's own hide the platforms'."""
    from platformio.exception import PlatformioException
    from platformio.project.config import ProjectConfig

    try:
        settings, names = ProjectConfig(), ("core_dir", "platforms_dir", "boards_dir")
        core, platforms, project = (Path(settings.get("platformio", name)) for name in names)
    except (PlatformioException, UnicodeError) as error:
        raise InputError(
            f"Cannot look for the board among PlatformIO's: {error}. Correct platformio.ini."
        ) from error
    # A platform's current version is in the folder with no suffix, which so comes last.
    folders = [*sorted(platforms.glob("*/boards"), reverse=True), core / "boards", project]
    return {path.stem: path for folder in folders for path in folder.glob("*.json")}


def board_values(path: Path) -> dict[str, Any]:
    try:
        manifest = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Manifest, strict=False)
        platform = manifest.platform or _platform_of(path.parents[1])
        own = _figures(manifest)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot use PlatformIO's manifest {path}: {error}. Name the board's core, as in "
            "--board cortex-m4:flash=512K,ram=128K."
        ) from error
    own |= {
        "format": 1,
        "name": path.stem,
        "description": manifest.name,
        "uarts": [],
        "choices": {},
    }
    if platform and "arduino" in manifest.frameworks:
        own["platformio"] = {"platform": platform, "board": path.stem, "flags": [], "options": {}}
    elif "base" not in own or own["base"] in _BASES_BY_CHIP.values():
        raise InputError(
            f"The manifest of {path.stem} names no platform with an Arduino core. Name the board's "
            "core, as in --board rv32imc:flash=1M,ram=256K, and use your own build."
        )
    stated = "clock comes" if manifest.build.mcu in _BASES_BY_CHIP else "flash, RAM and clock come"
    own["advice"] = (
        f"For {path.stem}, the {stated} from PlatformIO's manifest. What its Arduino core leaves of "
        "flash and RAM, its stack and its serial buffer are guesses. A board file with "
        f'base = "{path.stem}" can correct them, and name its free UARTs.'
    )
    return own


def _platform_of(folder: Path) -> str:
    """As platformio.ini names that very copy. Empty for a folder that is no platform."""
    if (record := folder / ".piopm").is_file():
        origin = msgspec.json.decode(record.read_bytes(), type=_Origin)
        spec = origin.spec
        return str(spec.get("uri") or f"{spec.get('owner')}/{spec.get('name')}@{origin.version}")
    if (manifest := folder / "platform.json").is_file():
        return msgspec.json.decode(manifest.read_bytes(), type=_Platform).name
    return ""


def _figures(manifest: _Manifest) -> dict[str, Any]:
    build, upload = manifest.build, manifest.upload
    own: dict[str, Any] = {"upload": _uploader(manifest)}
    if clock := str(build.f_cpu).rstrip("ULul"):
        own["clock_hz"] = int(clock)
    flash_bytes, ram_bytes = upload.maximum_size, upload.maximum_ram_size
    if build.mcu.startswith("esp32"):
        partitions = build.partitions or build.arduino.get("partitions", "")
        flash_bytes = min(flash_bytes, _APP_BYTES_BY_PARTITIONS.get(partitions, _DEFAULT_APP_BYTES))
    own["flash_bytes"] = flash_bytes
    if base := _BASES_BY_CHIP.get(build.mcu):
        has_tinyusb = "CDC_ON_BOOT=1" in (flags := str(build.extra_flags)) and "MODE=1" not in flags
        return own | {"base": base, "link": {"dtr": has_tinyusb, "rts": has_tinyusb}}
    for pattern, base in _BASES_BY_CORE.items():
        if re.fullmatch(pattern, build.cpu or build.march or build.mcu):
            own["base"] = base
    if build.mcu == "esp32s2":  # An Xtensa with neither loops nor MAC16.
        own |= {"base": "rv32imc", "costs": "qemu-xtensa", "twin": {"board": "qemu-xtensa"}}
    if build.mcu == "esp8266":
        raise ValueError("an ESP8266 would hold the weights in RAM, which mcusplit cannot plan")
    is_avr = own.get("base") == "avr"
    taken = _AVR_CORE if is_avr else _STM32_CORE if build.core == "stm32" else _ANY_CORE
    idf_bytes = _ESP_IDF_FLASH_BYTES if build.mcu.startswith("esp32") else 0
    return own | {
        "ram_bytes": ram_bytes,
        "stack_bytes": min(ram_bytes // 8, taken.stack_bytes),
        "firmware_flash_bytes": min(flash_bytes // 4, taken.flash_bytes) + idf_bytes,
        "firmware_ram_bytes": min(ram_bytes // 4, taken.ram_bytes),
        "code_ram_step_bytes": 32768 * (build.core == "teensy4"),
        "link": {"window_bytes": 63, "receive_buffer_bytes": 64, "boot_seconds": 1.5},
    }


def _uploader(manifest: _Manifest) -> dict[str, Any]:
    protocol, ids = manifest.upload.protocol, manifest.build.hwids
    if protocol in _PROTOCOLS_BY_PORT:
        return {"finds_board_by": "port"}
    if protocol == "stlink":
        return {"finds_board_by": "serial", "serial_flags": ["-c", "adapter serial {serial}"]}
    return {"finds_board_by": "nothing", "usb_vendor_id": int(ids[0][0], 16) if ids else 0}
