"""A verification as JUnit XML, which CI services show as test results."""

import re
from dataclasses import fields
from xml.etree import ElementTree

from mcusplit.device.verification.results import Identity, Verification
from mcusplit.device.verification.wording import findings

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def identity_properties(device: Identity) -> list[tuple[str, object]]:
    values = ((each.name, getattr(device, each.name)) for each in fields(Identity)[1:])
    return [(f"{device.name}.{name}", value) for name, value in values if value is not None]


def junit_xml(name: str, result: Verification | None, error: str | None, seconds: float) -> bytes:
    """A case for the run as a whole, one for each device, and one for each limit."""
    suite = ElementTree.Element("testsuite", name=f"mcusplit.{name}", time=f"{seconds:.3f}")
    properties = ElementTree.SubElement(suite, "properties")

    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        texts = {key: _NOT_XML.sub("?", str(value)) for key, value in values.items()}
        return ElementTree.SubElement(parent, tag, texts)

    def case(title: str, outcome: str | None, lines: list[str]) -> None:
        element = add(suite, "testcase", classname=f"mcusplit.{name}", name=title)
        if outcome:
            add(element, outcome, message=lines[0]).text = _NOT_XML.sub("?", "\n".join(lines))

    case("every sample ran", "error" if error else None, [error or ""])
    if result:
        facts = [
            (key, getattr(result, key)) for key in ("samples", "repeat", "reference", "latency_ms")
        ]
        facts += [("damage", result.damage)] if result.damage else []
        for key, value in [*facts, *(x for d in result.devices for x in identity_properties(d))]:
            add(properties, "property", name=key, value=value)
        for device in result.devices:
            title = f"{device.name} returns the right bytes"
            if problems := findings(device, result):
                case(title, "failure", problems)
            elif error or device.samples_checked < result.samples:
                case(title, "skipped", [f"Only {device.samples_checked} samples were checked."])
            else:
                case(title, None, [])
        for limit in result.limits:
            case(limit.name, None if limit.ok else "failure", [limit.message])
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib |= {key: str(len(list(suite.iter(tag)))) for key, tag in tags.items()}
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
