"""Operators that remember earlier inferences."""

from mcusplit.ir.graph import FLOAT32, INT8, INT16, INT32
from mcusplit.ir.graph.sketch import Sketch
from mcusplit.model.frontends.tflite.schema import TYPE_CODES
from support.builder import quantization, reach
from support.random_layers.registry import any_axis, generates, resized
from support.signal_models import signal


@generates("UNIDIRECTIONAL_SEQUENCE_LSTM", ranks=[3])
def lstm(net, x, operator, units=None):
    time_major, units = (
        (False, units) if units else (net.pick(False, False, True), net.pick(1, 3, 8))
    )
    output = net.activation((*x.shape[:2], units))
    state_shape = (x.shape[time_major], units)
    hidden = net.tensor(state_shape, x.dtype, output.quantization, is_state=True)
    cell_scaling = (
        None if x.dtype == FLOAT32 else quantization(2.0 ** net.pick(-15, -13, -12, -11, -9))
    )
    cell = net.tensor(
        state_shape, FLOAT32 if x.dtype == FLOAT32 else INT16, cell_scaling, is_state=True
    )
    gates = [
        net.weighted(t, (units, t.shape[-1]), 0, (), per_channel=False, gain=2 / reach(t))[0]
        for t in [x] * 4 + [hidden] * 4
    ]
    inputs = [
        x,
        *(gate[1] for gate in gates),
        None,
        None,
        None,
        *(gate[2] for gate in gates[:4]),
        None,
        None,
        hidden,
        cell,
        *[None] * 4,
    ]
    options = {
        "fused_activation_function": 4,
        "time_major": time_major,
        "cell_clip": net.pick(0.0, 0.7, 10.0),
    }
    net.layer(operator, inputs, output, "UnidirectionalSequenceLSTMOptions", **options)


@generates("SVDF", ranks=[2])
def svdf(net, x, operator):
    rank, units, memory = net.pick(1, 2), net.pick(1, 4), net.pick(1, 3, 6)
    filters, state_type = rank * units, FLOAT32 if x.dtype == FLOAT32 else net.pick(INT8, INT16)
    features = net.weighted(x, (filters, x.shape[1]), 0, (), per_channel=False)[0][1]
    like = net.activation((), 2 * reach(x), None if state_type == INT8 else 0, state_type)
    state = net.tensor((x.shape[0], filters * memory), state_type, like.quantization, is_state=True)
    times = net.random_constant((filters, memory), net.activation((), 0.5, 0, state_type))
    bias = net.random_constant((units,), net.activation((), dtype=FLOAT32))
    if x.dtype != FLOAT32:
        bias = net.constant(
            net.random.integers(-999, 999, units), INT32, quantization(state.scale * times.scale)
        )
    output = net.activation((x.shape[0], units), 2 * reach(x))
    net.layer(
        operator,
        [x, features, times, bias, state],
        output,
        "SVDFOptions",
        rank=rank,
        fused_activation_function=net.pick(0, 1),
    )


@generates("READ_VARIABLE", "ASSIGN_VARIABLE")
def delay(net, x, _):
    """Gives the value that the source had one inference earlier."""
    initial = net.pick(None, net.random_constant(x.shape, x).data)
    state = net.tensor(x.shape, x.dtype, x.quantization, is_state=True, initial=initial)
    net.layer("READ_VARIABLE", [state], net.like(x, x.shape))
    net.layer("ASSIGN_VARIABLE", [state, x], [])


@generates("SHIFT_REGISTER")
def shift_register(net, x, _):
    """As a streaming model has one: earlier rows and the new ones, of which a later run stays."""
    axis = any_axis(net, len(x.shape)) % len(x.shape) if net.pick(0, 1) else 0
    count, sketch = net.pick(1, 2, 4), Sketch(net.like(x, ()).name)
    initial = net.pick(None, net.random_constant(resized(x.shape, axis, count), x).data)
    joined = sketch.after_earlier(x, axis, count, net.pick(0, 0, 1), initial)
    start = net.pick(0, 1)
    latest = sketch.part(joined, axis, start, joined.shape[axis] - start)
    sketch.join([latest, net.pick(x, joined)], axis)
    net.layers += sketch.layers


@generates("SPECTRUM")
def spectrum(net, x, _):
    """By TFLM's own operator, along the last axis."""
    if x.dtype != INT8:
        length = max(4, 1 << (x.shape[-1] - 1).bit_length())
        bins = ((*x.shape[:-1], length + 2), x.dtype, x.quantization)
        signal(net, "Rfft", [x], bins, T=TYPE_CODES[x.dtype], fft_length=length)
