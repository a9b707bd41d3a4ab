"""Plants faults in generated C."""

import re

from support.environment import replace_in_file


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
