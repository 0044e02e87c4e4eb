"""`x[mask]` for a traced mask: every element is computed, and the mask marks the valid ones."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treadle.dialects.functions import get_reducer_identity
from treadle.dialects.types import BOOL
from treadle.frontends.numpy import indexing
from treadle.frontends.numpy.checks import raise_if
from treadle.frontends.numpy.indexing import get_index_items
from treadle.frontends.numpy.reductions import normalize_reduction_axes
from treadle.frontends.numpy.selection import Selection
from treadle.frontends.numpy.tape import Node, Value, as_tape_values
from treadle.frontends.numpy.trace import Rule, Rules
from treadle.frontends.numpy.tracer import ScalarTracer, Tracer, find_tracers
from treadle.frontends.numpy.trees import map_leaves
from treadle.frontends.numpy.views import broadcast_to

_ELEMENTWISE = {
    "__call__", "astype", "copy", np.copy, np.clip, np.round, np.around, np.real, np.imag, np.angle,
    np.nan_to_num, np.sinc, np.isclose, np.zeros_like, np.ones_like, np.empty_like, np.full_like,
}  # fmt: skip
_EXTREMUM_NAMES = ("max", "amax", "min", "amin")
_REDUCTIONS = {
    np.sum,
    np.prod,
    np.any,
    np.all,
    np.mean,
    np.var,
    np.std,
    np.max,
    np.amax,
    np.min,
    np.amin,
}
_FULL_SLICE = slice(None)


class _MaskedView(NamedTuple):
    """The view produced by the rest of an index, and the mask over some of its axes."""

    view: Tracer
    mask: Tracer
    trailing: int


def _is_traced_mask(item: Any) -> bool:
    return type(item) in (Tracer, ScalarTracer) and item.dtype == BOOL and item.known is None


def _parse_masked_index(x: Tracer, index: object) -> _MaskedView | None:
    items = get_index_items(index)
    mask_positions = [n for n, i in enumerate(items) if _is_traced_mask(i)]
    arrays = [n for n, i in enumerate(items) if not (i is None or i is ... or type(i) is slice)]
    if len(mask_positions) != 1 or arrays[-1] - arrays[0] >= len(arrays):
        return None
    before, mask, after = (
        items[: mask_positions[0]],
        x.owner.tracer(items[mask_positions[0]]),
        items[mask_positions[0] + 1 :],
    )
    if not all(isinstance(items[n], int | np.integer) for n in arrays if n != mask_positions[0]):
        return None
    if not any(item is ... for item in items):
        after = (*after, ...)
    view = x[(*before, *[_FULL_SLICE] * mask.ndim, *after)]
    leading, trailing = (sum(i is None or type(i) is slice for i in s) for s in (before, after))
    if any(item is ... for item in after):
        trailing = view.ndim - mask.ndim - leading
    if view.shape[view.ndim - trailing - mask.ndim : view.ndim - trailing] != mask.shape:
        raise IndexError(f"a mask of shape {mask.shape} does not match {x.shape}")
    return _MaskedView(view, x.owner.array(mask.value), trailing)


def getitem(x: Tracer, index: object) -> Tracer:
    if (masked := _parse_masked_index(x, index)) is None:
        return indexing.getitem(x, index)
    view, mask, trailing = masked
    end = view.ndim - trailing
    shape = [*view.shape[: end - mask.ndim], mask.size, *view.shape[end:]]
    return Selection(x.owner.array(x.builder.reshape(view.value, shape)), mask, trailing)


def setitem(x: Tracer, index: object, value: object) -> None:
    if isinstance(x, ScalarTracer) or (masked := _parse_masked_index(x, index)) is None:
        if type(value) is Selection:
            raise value.refusal("assigning it without its mask")
        return indexing.setitem(x, index, value)
    view, mask, trailing = masked
    selection, b = getitem(x, index), x.builder
    assert type(selection) is Selection
    values = x.owner.array(x.owner.cast(_get_dense_operand(selection, value), x.dtype))
    dense_values = b.reshape(broadcast_to(values, selection.elements.shape).value, view.shape)
    condition = b.reshape(mask.value, [*mask.shape, *[1] * trailing])
    return view.overwrite(
        b.apply(
            "select",
            condition,
            dense_values if values.ndim > trailing else values.value,
            view.value,
        )
    )


def _get_dense_operand(selection: Selection, operand: object) -> Any:
    """Return `operand` at every index, whether or not the mask of `selection` is true there."""
    if type(operand) is Selection:
        operand_mask, selection_mask = as_tape_values([operand.mask.value, selection.mask.value])
        if (
            not _is_equivalent(operand_mask, selection_mask, set())
            or operand.trailing != selection.trailing
        ):
            raise operand.refusal("combining it with the elements under another mask")
        return operand.elements
    if isinstance(operand, np.ndarray | list | tuple) and np.shape(operand)[::-1][
        selection.trailing :
    ][:1] not in ((), (1,)):
        raise selection.refusal("combining it with an array of a fixed length")
    return operand


def _is_equivalent(a: Value, b: Value, seen: set[tuple[Value, Value]]) -> bool:
    """Return whether `a` and `b` are structurally equal, like two occurrences of `x > 0`."""
    if a is b or (a, b) in seen:
        return True
    seen.add((a, b))
    return (
        isinstance(a, Node)
        and isinstance(b, Node)
        and (a.form._replace(place=b.form.place), a.numbers) == (b.form, b.numbers)
        and len(a.operands) == len(b.operands)
        and all(_is_equivalent(x, y, seen) for x, y in zip(a.operands, b.operands, strict=True))
    )


def _flatten_mask(selection: Selection) -> Tracer:
    return selection.mask.reshape(selection.mask.size, *[1] * selection.trailing)


def apply_to_selections(
    key: Any, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> object:
    selection = next(x for x in find_tracers([*args, *kwargs.values()]) if type(x) is Selection)
    trace = selection.owner
    if key in ("__getitem__", "__setitem__"):
        return _index_selection(selection, *args)
    if (
        key in _REDUCTIONS
        and args[0] is selection
        and "where" not in kwargs
        and "out" not in kwargs
    ):
        return _reduce(key, selection, *args[1:], **kwargs)
    if key is np.average and len(args) < 3 and kwargs.keys() <= {"axis", "keepdims"}:
        return np.mean(*args, **kwargs)
    if key is np.count_nonzero and args[0] is selection:
        return np.sum(selection != 0, *args[1:], **kwargs)
    if key is np.linalg.norm and len(args) == 1 and "ord" not in kwargs:
        return np.sqrt(np.sum(abs(selection * 1.0) ** 2, **kwargs))
    is_where = key is np.where and len(args) == 3
    if not (key in _ELEMENTWISE or is_where) or (key == "__call__" and args[0].signature):
        raise selection.refusal(name)
    targets = kwargs.get("out") or ()
    if "shape" in kwargs or not all(type(x) is Selection for x in get_index_items(targets)):
        raise selection.refusal("storing it in an array")
    keywords = {
        k: map_leaves(lambda x: _get_dense_operand(selection, x), x) for k, x in kwargs.items()
    }
    with trace.masking_checks(_flatten_mask(selection)):
        result = trace.apply(key, name, [_get_dense_operand(selection, x) for x in args], keywords)
    return map_leaves(
        lambda x: Selection(trace.tracer(x), selection.mask, selection.trailing), result
    )


def _index_selection(selection: Selection, x: Any, index: object, *value: object) -> object:
    items = get_index_items(index)
    if type(x) is Selection:
        is_basic = all(i is None or i is ... or type(i) in (int, slice) for i in items)
        if not (is_basic and items[:1] == (_FULL_SLICE,) and x.trailing == x.ndim - 1):
            raise x.refusal("indexing along it")
        view = Selection(data := x.elements[index], x.mask, data.ndim - 1)
        if value:
            view.elements[...] = _get_dense_operand(view, *value)
        return view
    if (mask := _find_source_mask(x, items)) is not None:
        index = mask
    elif any(type(item) is Selection for item in items):
        if value:
            raise selection.refusal("assigning at its positions")
        return _gather(x, items)
    rule: Rule = setitem if value else getitem
    return rule(x.owner.tracer(x), index, *value)


def _find_source_mask(x: Tracer, items: Sequence[Any]) -> Tracer | None:
    """Return the mask if `items` is the unmodified result of `np.nonzero(mask)`, else None."""
    masks = [
        item.mask
        for axis, item in enumerate(items)
        if type(item) is Selection and item.coordinate == axis and not item.memory.writes
    ]
    is_single_mask = len(masks) == len(items) and len(set(map(id, masks))) == 1
    return (
        masks[0]
        if is_single_mask
        and masks[0].shape == x.shape[: len(items)]
        and masks[0].ndim == len(items)
        else None
    )


def _gather(x: Tracer, items: Sequence[Any]) -> Selection:
    selection = next(item for item in items if type(item) is Selection)
    if not all(type(i) is Selection and i.ndim == 1 and i.dtype.kind in "iu" for i in items):
        raise selection.refusal("mixing it with other indices")
    # A masked-out index may be out of bounds.
    data = x[
        tuple(
            np.where(_flatten_mask(selection), _get_dense_operand(selection, i), 0) for i in items
        )
    ]
    return Selection(data, selection.mask, data.ndim - 1)


def _reduce(function: Any, x: Selection, axis: Any = None, *args: object, **kwargs: Any) -> object:
    axes, masked_axis = normalize_reduction_axes(axis, x.ndim), x.ndim - 1 - x.trailing
    if masked_axis not in axes:
        data = function(x.elements, axis, *args, **kwargs)
        dropped = 0 if data.ndim == x.ndim else sum(a > masked_axis for a in axes)
        return Selection(data, x.mask, x.trailing - dropped)
    if function.__name__ not in _EXTREMUM_NAMES or "initial" in kwargs:
        return function(x.elements, axis, *args, where=_flatten_mask(x), **kwargs)
    message = f"np.{function.__name__} of x[mask]: the mask selects 0 elements; give `initial`"
    raise_if(~np.any(x.mask), "index_domain", message)
    initial = get_reducer_identity(function.__name__.removeprefix("a"), x.dtype)
    return function(x.elements, axis, *args, where=_flatten_mask(x), initial=initial, **kwargs)


def nonzero(a: Tracer) -> tuple[Selection, ...]:
    trace, mask = a.owner, a.astype(BOOL)
    coordinates = []
    for axis in range(a.ndim):
        positions = a.builder.broadcast(a.builder.positions(a.shape, axis), a.shape)
        coordinates.append(Selection(trace.array(a.builder.reshape(positions, [a.size])), mask, 0))
        coordinates[-1].coordinate = axis
    return tuple(coordinates)


RULES: Rules = {
    "__getitem__": getitem,
    "__setitem__": setitem,
    Selection: apply_to_selections,
    np.nonzero: nonzero,
    np.flatnonzero: lambda a: np.nonzero(np.ravel(a))[0],
}
