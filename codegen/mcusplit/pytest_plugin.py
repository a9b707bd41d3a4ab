"""The `device` fixture. pytest loads this in every run, so it imports little until it is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

import mcusplit

if TYPE_CHECKING:
    from mcusplit.api.connection import Connection


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mcusplit", "the `device` fixture of mcusplit")
    group.addoption("--mcusplit-project", metavar="DIR", help="What `mcusplit generate` wrote.")
    group.addoption(
        "--mcusplit-port",
        action="append",
        default=[],
        metavar="PORT",
        help="A serial port, a pyserial URL or serial:NUMBER, once for each device.",
    )
    group.addoption("--mcusplit-emulate", action="store_true", help="Use the twins of real boards.")
    group.addoption(
        "--mcusplit-require-hardware", action="store_true", help="Fail rather than emulate or skip."
    )
    group.addoption(
        "--mcusplit-timeout", type=float, metavar="SECONDS", help="How long a device may be silent."
    )
    parser.addini("mcusplit_project", "The default for --mcusplit-project.", type="paths")


@pytest.fixture(scope="session")
def mcusplit_connection(pytestconfig: pytest.Config) -> "Iterator[Connection]":
    """The project's devices, connected once for all tests."""
    option = pytestconfig.option
    folder = option.mcusplit_project or next(iter(pytestconfig.getini("mcusplit_project")), None)
    if folder is None:
        is_asked = (
            option.mcusplit_require_hardware or option.mcusplit_port or option.mcusplit_emulate
        )
        message = "This test needs a device. Give --mcusplit-project DIR."
        if is_asked:
            pytest.fail(message, pytrace=False)
        pytest.skip(message)
    try:
        with mcusplit.connect(
            pytestconfig.invocation_params.dir / folder,
            ports=option.mcusplit_port,
            emulate=option.mcusplit_emulate,
            require_hardware=option.mcusplit_require_hardware,
            timeout_seconds=option.mcusplit_timeout,
        ) as connection:
            yield connection
    except mcusplit.McusplitError as error:
        problem = str(error)
    else:
        return
    pytest.fail(f"{problem} (In pytest, these options start with --mcusplit-.)", pytrace=False)


@pytest.fixture
def device(
    mcusplit_connection: "Connection", request: pytest.FixtureRequest
) -> "Iterator[Connection]":
    """The connected board or chain, with its state cleared: `device.infer(x)`."""
    from mcusplit.device.verification.junit import identity_properties

    mcusplit_connection.reset()
    yield mcusplit_connection
    for each in mcusplit_connection.devices:
        request.node.user_properties += identity_properties(each)
