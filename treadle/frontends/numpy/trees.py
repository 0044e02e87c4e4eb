"""Nested tuples, lists and dicts of arguments and results."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

PLAIN_ARRAYS = (np.ndarray, np.memmap)
DICTS: tuple[type[Any], ...] = (dict, OrderedDict)
if sys.version_info >= (3, 15):
    DICTS += (frozendict,)  # noqa: F821
_BY_VALUE = frozenset({int, bool, str, bytes, range, type(None), type(...)})

type Rebuild = Callable[[Iterable[object]], object]


class Static:
    """Marks an argument in which nothing is traced."""

    def __init__(self, value: object) -> None:
        self.value = value


class Inlined:
    """A callable that, within a trace, is replaced by the function that it wraps."""

    __wrapped__: Callable[..., object]


class Node(NamedTuple):
    children: Sequence[object]
    rebuild: Rebuild


def as_node(value: Any) -> Node | None:
    kind = type(value)
    if kind in DICTS:
        keys = tuple(value)
        return Node([*value.values()], lambda items: kind(zip(keys, items, strict=True)))
    if kind in (tuple, list):
        return Node(value, kind)
    if issubclass(kind, tuple) and (make := getattr(kind, "_make", None)):
        return Node(value, make)
    return None


def map_leaves(function: Callable[[object], object], tree: object) -> object:
    if node := as_node(tree):
        return node.rebuild([map_leaves(function, child) for child in node.children])
    return function(tree)


def get_tree_leaves(tree: object) -> list[object]:
    node = as_node(tree)
    return [leaf for child in node.children for leaf in get_tree_leaves(child)] if node else [tree]


def is_traced(leaf: object) -> bool:
    kind = type(leaf)
    return (
        kind in (float, complex) or kind in PLAIN_ARRAYS or issubclass(kind, np.number | np.bool_)
    )


def flatten(values: Iterable[Any], key: list[object], traced: list[object]) -> None:
    """Append the specialization key of `values` to `key`, and their traced leaves to `traced`.

    This runs at each call, so the most common types come first. An object that can only be compared
    by identity appends its `id` as a bare int.
    """
    for value in values:
        if type(value) is np.ndarray:
            key.append((value.dtype, value.shape, value.strides))
            traced.append(value)
        elif type(value) is float or type(value) is complex:
            key.append(type(value))
            traced.append(value)
        elif type(value) in _BY_VALUE:
            key.append((type(value), value))
        elif type(value) in DICTS:
            key.append((type(value), *value, *map(type, value)))
            flatten(value.values(), key, traced)
        elif type(value) is tuple or type(value) is list:
            key.append((type(value), len(value)))
            flatten(value, key, traced)
        elif type(value) is Static:
            numbers: list[object] = []
            flatten([value.value], key, numbers)
            key += [id(x) if isinstance(x, np.ndarray) else np.array(x).tobytes() for x in numbers]
        elif type(value) is np.memmap:
            flatten([np.asarray(value)], key, traced)
        elif isinstance(value, tuple) and (node := as_node(value)):
            key.append(type(value))
            flatten(node.children, key, traced)
        elif isinstance(value, np.generic) and is_traced(value):
            key.append(type(value))
            traced.append(value)
        else:
            key.append(id(value))
