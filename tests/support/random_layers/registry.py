"""The table of generators, and the axis helpers that they share."""

GENERATORS = {}


def generates(*operators, ranks=(1, 2, 3, 4)):
    def register(function):
        for operator in operators:
            GENERATORS[operator] = (function, ranks)
        return function

    return register


def add_layer(net, operator, source):
    function, ranks = GENERATORS[operator]
    if len(source.shape) in ranks:
        function(net, source, operator)


def any_axis(net, rank):
    """The builder's own, where a test goes through them all."""
    if net.axis is not None:
        return net.axis % rank - net.pick(0, rank)
    return int(net.random.integers(-rank, rank))


def resized(shape, axis, *size):
    axis %= len(shape)
    return (*shape[:axis], *size, *shape[axis + 1 :])
