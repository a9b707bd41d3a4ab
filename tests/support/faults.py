"""Plants faults in generated C."""

import re

import mcusplit
from support.builder import residual_network
from support.environment import replace_in_file, require_boards


def flip_weights(source, layer):
    """Changes the first weights of a portable convolution or dense layer."""
    first = re.search(rf"layer_{layer}_weights\S* .*\n( *-?\d+,.*)", source.read_text())
    flipped = re.sub(r"-?\d+", lambda number: str(int(number[0]) ^ 64), first[1])
    replace_in_file(source, first[0], first[0].removesuffix(first[1]) + flipped)


def after_layer(source, layer, statement):
    """Runs the statement on the layer's output, `bytes`, before anything else sees that."""
    text = source.read_text()
    pattern = re.compile(rf"/\* layer {layer} .*\n(?:.*\n)*?    (?=MCS_TRACE_BYTES\(\d+, (.*),)")
    found = pattern.search(text, text.index("mcs_run_group_"))
    planted = f"{{ uint8_t *bytes = {found[1]}; {statement}; }}\n"
    source.write_text(text[: found.end()] + planted + text[found.end() :])


def build_with(statement, board, folder):
    """Builds firmware that runs the statement at the start of each inference."""
    require_boards(board)
    mcusplit.generate(residual_network().save(folder), [board], folder / "out")
    (source,) = folder.glob("out/src/*/net_model.c")
    opening = "static mcs_status_t mcs_run_group_0(void) {"
    replace_in_file(source, opening, opening + statement)
    mcusplit.build(folder / "out", emulate=True)
    return folder / "out"
