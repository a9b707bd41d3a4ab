import numpy as np
import pytest

from mcusplit.base.errors import InputError
from mcusplit.ir.graph import FLOAT32, INT8, INT32, Graph, Tensor
from mcusplit.model.samples import load_samples, seeded_samples
from support.builder import Builder, quantization

X = Tensor("x", (1, 2, 2, 1), INT8, quantization(0.5, -3))
Y = Tensor("y", (1, 3), INT8, quantization(1.0))


def graph_of(inputs):
    return Graph("net", (), tuple(inputs), (), aliases={"y": "speed"})


def test_seeded_samples_repeat_and_include_both_extremes():
    image = Tensor("image", (1, 8, 8, 3), INT8, quantization(1.0))
    first, again, other = (
        np.stack([s[image] for s in seeded_samples(graph_of([image]), seed=seed)])
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).any()
    assert [set(first[index].ravel()) for index in (1, 2, 3)] == [{-128}, {127}, {-128, 127}]
    assert len({sample.tobytes() for sample in first}) == 8


def test_the_inputs_own_type_passes_unchanged():
    (sample,) = load_samples(graph_of([X]), np.array([[[1, 2], [3, 127]]], np.int8))
    assert sample[X].ravel().tolist() == [1, 2, 3, 127]


@pytest.mark.parametrize("dtype", ["float32", ">f8"])
def test_other_numbers_are_real_values(dtype, caplog):
    (sample,) = load_samples(graph_of([X]), np.array([[[0.25, -0.25], [2, 1000]]], dtype))
    assert sample[X].ravel().tolist() == [-2, -4, 1, 127]
    assert "25.0% of the values" in caplog.text


def test_an_npz_is_bound_by_name(tmp_path):
    np.savez(tmp_path / "in.npz", y=np.ones((2, 3), np.int8), x=np.zeros((2, 1, 2, 2, 1), np.int8))
    samples = load_samples(graph_of([X, Y]), tmp_path / "in.npz")
    assert [(sample[X].sum(), sample[Y].sum()) for sample in samples] == [(0, 3), (0, 3)]


@pytest.mark.parametrize(
    ("inputs", "data", "message"),
    [
        ([X], np.zeros((5, 4)), r"expected \(N, 2, 2, 1\) for N samples, found \(5, 4\)"),
        ([X], np.zeros((0, 2, 2, 1)), "wrong shape"),
        ([Y], np.array([[0, 0, 0], [0, np.nan, 0]]), "NaN or infinity in sample 1"),
        ([Y], np.array([["a", "b", "c"]]), "Give real numbers"),
        ([X, Y], np.zeros((1, 3)), r"inputs are \['x', 'speed'\]"),
        ([X, Y], {"x": np.zeros((1, 2, 2)), "y": np.zeros((2, 3))}, r"\[1, 2\] samples"),
    ],
)
def test_unsuitable_data_is_refused(inputs, data, message):
    with pytest.raises(InputError, match=message):
        load_samples(graph_of(inputs), data)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "in.npy", np.array([{"a": 1}]), allow_pickle=True)
    with pytest.raises(InputError, match="pickles are never loaded"):
        load_samples(graph_of([Y]), tmp_path / "in.npy")


def test_an_input_also_goes_by_its_name_in_the_signature():
    (sample,) = load_samples(graph_of([X, Y]), {"speed": np.ones((1, 3)), "x": np.zeros((1, 2, 2))})
    assert sample[Y].tolist() == [[1, 1, 1]]


def test_seeded_samples_stay_in_each_operators_domain():
    net = Builder(dtype=FLOAT32)
    radicand, divisor, deep = (
        net.input(1, 50),
        net.input(1, 50, dtype=INT8, zero_point=7),
        net.input(1, 50),
    )
    indices = net.tensor((200,), INT32)
    net.inputs.append(indices)
    net.layer("RSQRT", [net.reshape(radicand, 50)], net.activation((50,)))
    net.layer("DIV", [divisor, divisor], net.activation((1, 50), dtype=INT8), "DivOptions")
    net.layer(
        "GATHER",
        [net.random_constant((1000, 2)), indices],
        net.activation((200, 2)),
        "GatherOptions",
    )
    net.layer("SQRT", [net.add(deep, deep)], net.activation((1, 50)))
    samples = list(seeded_samples(net.graph()))
    assert all(
        (s[radicand] > 0).all() and (s[divisor] != 7).all() and (s[deep] >= 0).all()
        for s in samples
    )
    picked = np.concatenate([sample[indices] for sample in samples])
    assert 0 <= picked.min() < 10 < 990 < picked.max() <= 999


def test_a_domain_that_random_inputs_cannot_meet_asks_for_real_ones():
    net = Builder(dtype=FLOAT32)
    net.layer("SQRT", [net.add(net.input(4), net.constant(-9, FLOAT32))], net.activation((4,)))
    with pytest.raises(InputError, match="--inputs"):
        seeded_samples(net.graph())


def test_only_the_samples_in_use_are_checked_beforehand(caplog):
    data = np.array([[1, 2, 999], [999, 999, 999], [0, np.nan, 0]])
    samples = load_samples(graph_of([Y]), data, used=1)
    assert (samples.count, samples.make(0)[Y].tolist()) == (3, [[1, 2, 127]])
    assert "33.3% of the values" in caplog.text
    with pytest.raises(InputError, match="sample 2"):
        list(samples)


def test_asking_for_more_samples_than_there_are_is_said(caplog):
    samples = load_samples(graph_of([Y]), np.zeros((3, 3)))
    assert samples.first(100).count == samples.first(3, is_asked=True).count == 3
    assert not caplog.text
    assert samples.first(100, is_asked=True).count == 3
    assert "--samples asks for 100, but the inputs hold only 3" in caplog.text
