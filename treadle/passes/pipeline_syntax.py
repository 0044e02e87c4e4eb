"""Pipelines as text: xDSL's `a,b{option=1}`, with `fixpoint(...)` and MLIR's `func.func(...)`."""

import re
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches

from xdsl.utils.arg_spec import ArgSpec, parse_spec
from xdsl.utils.exceptions import ArgSpecParseError

from treadle.errors import OptionError
from treadle.passes.manager import Fixpoint, Step

type Resolver = Callable[[ArgSpec], Sequence[Step]]

# Every pass runs on the whole module, so these anchors only group passes.
_ANCHORS = ("builtin.module", "func.func", "any")
_TOKEN = re.compile(r'[\w.-]+\s*\(|[\w-]+(?:\s*\{(?:"(?:\\.|[^"\\])*"|[^"}])*\})?|[^\s,]')


def parse_pipeline(text: str, resolve: Resolver) -> list[Step]:
    """Parse `text`. `resolve` maps a pass name and its options to steps."""
    try:
        return _parse_group(iter(_TOKEN.findall(text)), resolve, nested=False)
    except OptionError:
        raise
    except (ArgSpecParseError, ValueError) as error:
        raise OptionError(f"in the pipeline {text!r}: {str(error).rstrip()}") from None


def _parse_group(tokens: Iterator[str], resolve: Resolver, *, nested: bool) -> list[Step]:
    steps: list[Step] = []
    for token in tokens:
        if token == ")" and nested:
            return steps
        if group := token.endswith("(") and token[:-1].strip():
            if group not in ("fixpoint", *_ANCHORS):
                raise ValueError(f"{group}(...) is none of fixpoint, {', '.join(_ANCHORS)}")
            inner = _parse_group(tokens, resolve, nested=True)
            steps += [Fixpoint(*inner)] if group == "fixpoint" else inner
        elif token[0].isalnum():
            steps += resolve(parse_spec(re.sub(r"\s*\{\s*", "{", token, count=1)))
        else:
            raise ValueError(f"expected the name of a pass, not {token!r}")
    if nested:
        raise ValueError("a `)` is missing")
    return steps


def make_unknown_pass_error(name: str, known: Sequence[str]) -> OptionError:
    matches = get_close_matches(name, known, n=1)
    hint = f"did you mean {matches[0]}?" if matches else "see treadle-opt --list-passes"
    return OptionError(f"there is no pass {name!r} here; {hint}")
