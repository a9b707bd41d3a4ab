"""nntrainer's files, read in the order and the axes of that project's tests."""

import io

import keras
import numpy as np
import pytest
import tf_keras

from mcusplit import (
    read_nnlayergolden,
    read_nntrainer,
    record_layer,
    record_training,
)
from mcusplit.base.errors import InputError
from support.training import (
    BOTH,
    NNTRAINER,
    SOFTMAX,
    L,
    chain,
    close,
    dense,
    slope,
)

pytestmark = pytest.mark.usefixtures("seeded_keras")


class Stream:
    """Reads as nntrainer's tests do: they know each shape, and take the next so many values."""

    def __init__(self, path, dtype=np.float32, is_counted=False):
        self.file, self.dtype, self.is_counted = io.BytesIO(path.read_bytes()), dtype, is_counted

    def take(self, *shape, dtype=None):
        dtype, count = np.dtype(dtype or self.dtype), int(np.prod(shape))
        if self.is_counted:  # The count is as wide as one value.
            assert int.from_bytes(self.file.read(dtype.itemsize), "little") == count
        values = np.frombuffer(self.file.read(count * dtype.itemsize), dtype.newbyteorder("<"))
        return values.reshape(shape).astype(np.float64)

    def require_end(self):
        assert not self.file.read()


def convolved(x, kernel, bias):
    """Samples are channel, row, column; kernels are filter, channel, row, column."""
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[2:], (2, 3))
    return np.einsum("bcyxij,fcij->bfyx", windows, kernel) + bias[:, None, None]


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("float16", 1e-3)])
@pytest.mark.parametrize("rows", [1, 2], ids=["1-D", "2-D"])
def test_a_layer_golden_is_a_channels_first_convolution(precision, tolerance, rows, out):
    layer, shape = (L.Conv1D(4, 3), (2, 5, 3)) if rows == 1 else (L.Conv2D(4, (2, 3)), (2, 4, 5, 3))
    height = 1 if rows == 1 else 4
    recording = record_layer(layer, shape, out, precision=precision, **NNTRAINER)
    file = Stream(out, precision, is_counted=True)
    kernel, bias, x = file.take(4, 3, rows, 3), file.take(4), file.take(2, 3, height, 5)
    close(file.take(2, 4, height - rows + 1, 3), convolved(x, kernel, bias), tolerance)
    for expected in (
        slope(lambda v: 2 * convolved(x, v, bias).sum(), kernel),
        slope(lambda v: 2 * convolved(x, kernel, v).sum(), bias),
        kernel,
        bias,
        slope(lambda v: 2 * convolved(v, kernel, bias).sum(), x),
    ):
        close(file.take(*expected.shape), expected, tolerance)
    file.require_end()
    flat, named = read_nnlayergolden(out, precision), read_nntrainer(out, recording)
    close(named["input/input"].reshape(x.shape), x)
    np.testing.assert_equal(flat, [each.ravel() for each in named.values()])


@BOTH
def test_batch_norm_has_its_statistics_first_and_runs_five_times(library, out):
    layer = library.layers.BatchNormalization(momentum=0.5, gamma_initializer="random_normal")
    record_layer(layer, (2, 2, 3, 4), out, **NNTRAINER)
    file = Stream(out, is_counted=True)
    mean, variance, gamma, beta = (file.take(4) for _ in range(4))
    close([mean, variance, beta], [[0] * 4, [1] * 4, [0] * 4])
    x, kept = file.take(2, 4, 6), 0.5**5
    normal = (x - x.mean((0, 2))[:, None]) / np.sqrt(x.var((0, 2))[:, None] + 1e-3)
    close(file.take(2, 4, 6), normal * gamma[:, None])
    close([file.take(4), file.take(4)], [[0] * 4, [24] * 4])
    close(file.take(4), (1 - kept) * x.mean((0, 2)))
    close(file.take(4), kept + (1 - kept) * x.var((0, 2)))
    close([file.take(4), file.take(4)], [gamma, beta])
    file.take(2, 4, 6)
    file.require_end()


@BOTH
def test_layer_norm_weights_follow_the_channels(library, out):
    layer = library.layers.LayerNormalization(axis=[1, 3], gamma_initializer="random_normal")
    record_layer(layer, (2, 2, 3, 4), out, **NNTRAINER)
    file = Stream(out, is_counted=True)
    gamma, beta, x = file.take(4, 2, 1), file.take(4, 2, 1), file.take(2, 4, 2, 3)
    centred = x - x.mean((1, 2), keepdims=True)
    close(
        file.take(*x.shape), centred / np.sqrt(x.var((1, 2), keepdims=True) + 1e-3) * gamma + beta
    )


@BOTH
def test_attention_takes_query_key_value_and_cells_return_their_states(library, out):
    shapes = {"value": (1, 3, 5), "query": (1, 2, 4), "key": (1, 3, 6)}
    record_layer(library.layers.MultiHeadAttention(2, 3), shapes, out, **NNTRAINER)
    weights = [4 * 6, 6, 6 * 6, 6, 5 * 6, 6, 6 * 4, 4]
    inputs = [2 * 4, 3 * 6, 3 * 5]
    sizes = [each.size for each in read_nnlayergolden(out)]
    assert sizes == [*weights, *inputs, 2 * 4, *weights, *weights, *inputs]
    by_name, listed = out.read_bytes(), [shapes[name] for name in ("query", "value", "key")]
    record_layer(library.layers.MultiHeadAttention(2, 3), listed, out, **NNTRAINER)
    assert out.read_bytes() == by_name

    cell = library.layers.GRUCell(2, bias_initializer="random_normal")
    record_layer(cell, [(1, 3), (1, 2)], out, **NNTRAINER)
    file = Stream(out, is_counted=True)
    kernel, recurrent, input_bias, recurrent_bias = (file.take(n, 6) for n in (3, 2, 1, 1))
    x, state = file.take(1, 3), file.take(1, 2)
    fed, kept = x @ kernel + input_bias, state @ recurrent + recurrent_bias
    update, reset = np.split(1 / (1 + np.exp(-fed - kept))[:, :4], 2, 1)
    fresh = np.tanh(fed[:, 4:] + reset * kept[:, 4:])
    close(file.take(1, 2), update * state + (1 - update) * fresh)
    file.take(3, 6)

    record_layer(library.layers.LSTM(2), (1, 4, 3), out, **NNTRAINER)
    assert [each.size for each in read_nnlayergolden(out)][:5] == [24, 16, 8, 12, 2]


@pytest.mark.parametrize("shape", [(1, 8), (1, 1, 1, 8)])
def test_indices_stay_float32_in_a_float16_file(shape, out):
    record_layer(L.Embedding(5000, 2), shape, out, precision="float16", **NNTRAINER)
    file = Stream(out, np.float16, is_counted=True)
    table, indices = file.take(5000, 2), file.take(8, dtype=np.float32)
    close(file.take(8, 2), table[indices.astype(int)], 0)
    file.take(5000, 2), file.take(5000, 2), file.take(8, dtype=np.float32)
    file.require_end()


def test_any_layer_can_be_written_in_its_own_axes(out):
    recording = record_layer(L.DepthwiseConv2D(2), (1, 3, 3, 2), out, keep_axes=True, **NNTRAINER)
    close(read_nnlayergolden(out)[2], recording.inputs["input"].ravel(), 0)
    record_layer(L.ReLU(), (1, 32767), out, precision="float16", **NNTRAINER)
    assert out.stat().st_size == 3 * 2 * 32768


def test_nntrainer_files_of_the_wrong_size_are_refused(out):
    recording = record_layer(L.Dense(2), (1, 3), out, **NNTRAINER)
    content = out.read_bytes()
    for broken, message in (
        (content[:-1], "ends in the middle"),
        (content + bytes(4), "4 bytes too many"),
        (b"\7" + content[1:], "has 7 values for initial/layer/kernel"),
    ):
        out.write_bytes(broken)
        with pytest.raises(InputError, match=message):
            read_nntrainer(out, recording)
        with pytest.raises(InputError, match="damaged"):
            read_nnlayergolden(out)
    out.write_bytes(content)
    with pytest.raises(InputError, match="not a float16"):
        read_nnlayergolden(out, "float16")


@BOTH
def test_the_model_file_trains_as_a_channels_first_network(library, out):
    """An activation is a layer of its own there, and the last is part of the loss."""
    layers = library.layers
    model = chain(
        (3, 4, 2),
        layers.Conv2D(3, 2, activation="tanh"),
        layers.Flatten(),
        layers.Dense(5, activation="softmax"),
        library=library,
    )
    options = {"batch": 2, "iterations": 2, "learning_rate": 0.5}
    recording = record_training(model, out, **options, **SOFTMAX, **NNTRAINER)
    file = Stream(out)
    x, label = file.take(2, 2, 3, 4), file.take(2, 5)
    weights = [[], [file.take(3, 2, 2, 2), file.take(3)], [], [], [file.take(18, 5), file.take(5)]]
    nodes = [np.asarray, convolved, np.tanh, lambda v: v.reshape(2, 18), lambda v, w, b: v @ w + b]

    def loss(start, values, own=None):
        for index in range(start, len(nodes)):
            values = nodes[index](values, *(own if own and index == start else weights[index]))
        return np.mean(np.log(np.exp(values).sum(1)) - (values * label).sum(1))

    for _ in range(2):
        values, updated = x, []
        for at, (node, own) in enumerate(zip(nodes, weights, strict=True)):
            gradients = [
                slope(
                    lambda w, a=at, v=values, o=own, i=i: loss(a, v, [*o[:i], w, *o[i + 1 :]]), each
                )
                for i, each in enumerate(own)
            ]
            updated.append([w - 0.5 * g for w, g in zip(own, gradients, strict=True)])
            backward = slope(lambda v, at=at: loss(at, v), values)
            values = node(values, *own)
            for expected in (values, backward, *gradients, *updated[-1]):
                close(file.take(*expected.shape), expected)
        close(file.take(), loss(0, x))
        weights[:] = updated
    file.require_end()
    close(read_nntrainer(out, recording)["input/x"], x)


def test_the_later_branch_comes_first_and_outputs_share_a_label(out):
    x = keras.Input((3,), name="x")
    earlier, later = L.Dense(2, name="earlier")(x), L.Dense(2, name="later")(x)
    recording = record_training(keras.Model(x, [earlier, later]), out, batch=1, **NNTRAINER)
    assert [layer.name for layer in recording.layers] == ["earlier", "later"]
    file = Stream(out)
    inputs, label = file.take(1, 3), file.take(1, 2)
    kernels = [(file.take(3, 2), file.take(2))[0] for _ in range(2)]
    close(kernels[0], recording.initial_weights["later"]["kernel"])
    errors = [inputs @ kernel - label for kernel in kernels]
    shares = [error @ kernel.T for error, kernel in zip(errors, kernels, strict=True)]
    close([file.take(1, 3), file.take(1, 3)], [inputs, sum(shares)])
    for error, share in zip(errors, shares, strict=True):
        close(file.take(1, 2), error + label)
        close(file.take(1, 3), share)
        file.take(2 * (6 + 2))
    close(file.take(2), [np.mean(error**2) for error in errors])
    file.require_end()


def test_flattened_images_keep_their_order_through_joins_and_batch_norm(out):
    x = keras.Input((2, 2, 3), name="x")
    flat = [L.Flatten()(L.Conv2D(count, 1, name=f"conv{count}")(x)) for count in (2, 3)]
    normal = L.BatchNormalization(gamma_initializer="random_normal", name="norm")
    y = L.Dense(2, name="y")(normal(L.Concatenate()(flat)))
    found = read_nntrainer(out, record_training(keras.Model(x, y), out, **NNTRAINER))
    joined = np.hstack([found[f"step0/conv{count}/output.0"].reshape(4, -1) for count in (2, 3)])
    scaled = (joined - joined.mean(0)) / np.sqrt(joined.var(0) + 1e-3) * found["initial/norm/gamma"]
    close(found["step0/y/output.0"], scaled @ found["initial/y/kernel"])


def branches(join):
    x = keras.Input((2,))
    return keras.Model(x, join(x, L.Dense(2)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: chain((2, 2, 2), L.SeparableConv2D(1, 1)), "axis order there is not known"),
        (lambda: chain((2, 2, 2), L.Conv2D(2, 1), L.Dense(2)), "another axis order"),
        (lambda: chain((2, 2, 2), L.Conv2D(2, 1), L.Reshape((4, 2))), "another axis order"),
        (lambda: chain((2, 2, 2), L.Conv2D(2, 1, activation="softmax")), "needs a Flatten"),
        (lambda: chain((2, 2, 2), L.GlobalMaxPooling2D(), L.Dense(2)), "needs a Flatten"),
        (lambda: chain((8,), L.Reshape((2, 2, 2)), L.Conv2D(2, 1)), "channels first"),
        (lambda: dense(kernel_regularizer="l2"), "regularisers"),
        (
            lambda: chain((2,), tf_keras.layers.Dense(1, bias_regularizer="l1"), library=tf_keras),
            "regularisers",
        ),
        (lambda: dense(trainable=False), "frozen"),
        (lambda: branches(lambda x, layer: layer(layer(x))), "shared weights"),
        (lambda: branches(lambda x, layer: [y := layer(x), L.ReLU()(y)]), "reads one"),
        (lambda: branches(lambda x, layer: [layer(x), L.Dense(3)(x)]), "one label"),
        (lambda: branches(lambda x, layer: layer(x) + 1.0), "several inputs"),
        (lambda: keras.Model(xs := [keras.Input((2,)) for _ in "ab"], L.Add()(xs)), "one input"),
    ],
)
def test_what_nntrainer_would_misread_is_refused(make, message, out):
    with pytest.raises(InputError, match=message):
        record_training(make(), out, **NNTRAINER)
    assert not list(out.parent.iterdir())
