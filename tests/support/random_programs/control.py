"""Moves that add branches, loops, external calls or data-dependent sizes, for any dtype."""

from guards import FLIP

from treadle.dialects.types import BOOL, INT64, spec_of


def _create_random_scalar(b, low, high):
    return b.fresh(INT64, (), lambda shape: b.numbers.integers(low, high, shape))


def _make_body_transform(b, x):
    """Return a function on tensors like `x` that only moves elements, so adds no rounding error."""
    axis, shape = b.axis(x), spec_of(x).shape
    chosen, other = b.fresh(BOOL, shape[b.pick((0, 1)) :]), b.choose_operand(x)

    def transform(y):
        y = b.slice(y, {axis: (shape[axis] - 1, shape[axis], -1)}) if b.chance(0.6) else y
        if b.chance(0.3):
            return b.update_slice(
                y, {axis: (0, shape[axis] // 2, 2)}, b.constant(1, spec_of(x).dtype)
            )
        return b.apply("select", chosen, y, b.pick((x, other)))

    return transform


def branch(b, x):
    transform = _make_body_transform(b, x)
    return b.branch(
        b.fresh(BOOL, ()), lambda: [transform(x)], lambda: [transform(x) if b.chance(0.7) else x]
    )[0]


def repeat(b, x):
    transform, count = _make_body_transform(b, x), _create_random_scalar(b, 0, 4)
    if b.chance(0.5):
        extent = b.pick((2, 3, 11, None)) or b.bind_size(count)
        return b.for_loop(extent, [x, x], lambda _, pair: [transform(pair[1]), pair[0]])[
            b.pick((0, 1))
        ]

    def body(carried):
        remaining = b.apply("sub", carried[0], 1)
        return [b.apply("gt", remaining, 0), remaining, transform(carried[1])]

    return b.while_loop(b.apply("gt", count, 0), [count, x], body)[1]


def trim(b, x):
    """Slice `x` to a data-dependent shape."""
    axis = b.axis(x)
    extent = spec_of(x).shape[axis]
    return b.slice(
        x, {axis: (0, b.bind_size(_create_random_scalar(b, -1, b.count([extent]) + 2), extent), 1)}
    )


def choose(b, x):
    axis = b.axis(x)
    extent = spec_of(x).shape[axis]
    if not (limit := b.least(extent)):
        return None
    return b.slice(x, {axis: (b.bind_index(_create_random_scalar(b, -limit, limit), extent), 1, 1)})


def call(b, x):
    vector = b.reshape(x, [spec_of(x).size])
    return b.reshape(*b.call(FLIP, [vector], [spec_of(vector)]), spec_of(x).shape)


MOVES = {branch: 3, repeat: 4, trim: 4, choose: 2, call: 1}
