"""Serializes a program's shape constraints, so that they can be checked without xDSL."""

import json

from treadle.dialects.index.expr import Call, Function, Index, apply, get_terms, product, var

REQUIRES = "treadle.requires"
"""An attribute of the entry function: expressions that must be nonnegative in each call."""

type _Terms = list[tuple[int, list[str | tuple[Function, list[_Terms]]]]]


def encode_constraint(constraint: Index) -> str:
    return json.dumps(_to_terms(constraint))


def decode_constraint(text: str) -> Index:
    return _from_terms(json.loads(text))


def _to_terms(index: Index) -> _Terms:
    def encode_factor(factor: str) -> str | tuple[Function, list[_Terms]]:
        if isinstance(factor, Call):
            return factor.function, list(map(_to_terms, factor.args))
        return factor

    return [(scale, list(map(encode_factor, monomial))) for monomial, scale in get_terms(index)]


def _from_terms(terms: _Terms) -> Index:
    def decode_factor(factor: str | tuple[Function, list[_Terms]]) -> Index:
        if isinstance(factor, str):
            return var(factor)
        return apply(factor[0], *map(_from_terms, factor[1]))

    return sum(scale * product(map(decode_factor, factors)) for scale, factors in terms)
