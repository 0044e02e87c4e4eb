"""Mutates the lit tests' programs, and classifies the compiler's response to each.

For a longer sweep than the tests': python tests/support/mutants.py FIRST_SEED COUNT
"""

import random
import re
import signal
import sys
import traceback
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from treadle.dialects.printing import format_ir
from treadle.errors import TreadleError
from treadle.frontends.mlir import parse_text
from treadle.lowering.native import emit_llvm_ir
from treadle.options import Options
from treadle.passes.entry import select_entry
from treadle.pipeline import lower
from treadle.tools.opt import TreadleOpt

TESTS = Path(__file__).parents[1]
NAME = "mutant.mlir"
CPU_SECONDS = 20
FORMS = ("as written", "alone", "alone", "generic", "loop", "loop", "nests")
"""An "as written" mutant runs only its lit test's passes, not the whole pipeline."""

_FUNCTION = re.compile(r"^ *func\.func (?:private |public )?@(\w+)", re.MULTILINE)
_PASSES = re.compile(r"""RUN: treadle-opt %s(?: --split-input-file)? -p ('.*?'|".*?"|\S+)""")
_TOKEN = re.compile(r'"[^"\n]*"|%[\w#]+|@\w+|\d+|[A-Za-z_][\w.]*|\S')
_NUMBERS = (0, 1, 2, 3, 7, -1, 64, 1000, 2**31, 2**40, 2**63 - 1, 2**64, 10**30)


@cache
def load_seed_programs():
    """Return (section text, function name, passes) for each function of each lit test."""
    programs = []
    for path in sorted((TESTS / "filecheck").rglob("*.mlir")):
        if not re.search("invalid|errors|functions", path.name):
            command = _PASSES.search(path.read_text())
            passes = command and command[1].strip("'\"")
            for section in path.read_text().split("// -----"):
                text = re.sub(r" *//.*", "", section)
                programs += [(text, name, passes) for name in _FUNCTION.findall(text)]
    return programs


@cache
def convert_to_form(text, entry, form):
    """Return `entry` and its kernels in `form`, or all of `text` if that does not compile."""
    if form == "as written":
        return text
    with suppress(TreadleError):
        module = parse_text(text)
        select_entry(module, entry)
        if form in ("loop", "nests"):
            lower(module, Options(target="x86-64-v3"), form)
        if "linalg." not in text or form in ("loop", "nests"):
            return format_ir(module, generic=form == "generic")
    return text


def _classify_token(token):
    if token[0].isalpha():
        return "op" if "." in token else "axis" if re.fullmatch(r"[irtv]\d+", token) else "word"
    return "number" if token.isdigit() else token[0] if len(token) > 1 else "mark"


def mutate(text, rng):
    """Mutate `text`. Most mutations still parse, so that they reach later passes."""
    lines, choice = text.splitlines(keepends=True), rng.random()
    if choice < 0.2:
        line = lines.pop(rng.randrange(len(lines)))
        for _ in range(rng.randrange(3)):
            lines.insert(rng.randrange(len(lines) + 1), line)
        return "".join(lines)
    tokens = list(_TOKEN.finditer(text))
    kind = rng.choice(["mark"] if choice < 0.3 else ["number"] * 3 + ["axis", "op", "word", "%"])
    old = rng.choice([x for x in tokens if _classify_token(x[0]) == kind] or tokens)
    before, after = text[: old.start()], text[old.end() :]
    if choice < 0.3:
        return before + rng.choice(["", after, rng.choice(tokens)[0] + after, "\0é" + after])
    if old[0].isdigit():
        new = str(rng.choice([*_NUMBERS, *[int(old[0]) + step for step in (-1, 1)] * 3]))
    else:
        new = rng.choice([x[0] for x in tokens if _classify_token(x[0]) == _classify_token(old[0])])
    if choice < 0.6:
        return re.sub(rf"(?<![0-9a-wyz_]){re.escape(old[0])}(?!\d)", lambda _: new, text)
    return before + new + after


def mutant(seed):
    """Seeds cycle through the programs, so a new lit test changes no other test's mutants."""
    round_index, index = divmod(seed, len(load_seed_programs()))
    text, entry, passes = load_seed_programs()[index]
    rng = random.Random(f"{round_index} {entry} {text}")
    text = convert_to_form(text, entry, form := rng.choice(FORMS))
    while (changed := mutate(text, rng)) == text:
        pass
    options = Options(entry=entry, opt_level=rng.choice((0, 2, 2)), target="x86-64-v3")
    return changed, options, passes if form == "as written" else None


@cache
def _create_driver(passes):
    return TreadleOpt(["-p", passes])


def _raise_timeout(*_):
    raise RuntimeError(f"still compiling after {CPU_SECONDS} seconds")


def classify_mutant(seed):
    """Return "compiled" or "refused" for the mutant of `seed`; any other failure propagates."""
    text, options, passes = mutant(seed)
    signal.signal(signal.SIGVTALRM, _raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        if passes:
            _create_driver(passes).apply_passes(parse_text(text, NAME))
            return "compiled"
        lower(module := parse_text(text, NAME), options, "affine")
        if len(text) % 3 == 0:  # Sampled, because it starts two more processes.
            emit_llvm_ir(module)
    except TreadleError as error:
        if not (error.place or "loc(" in text):
            raise
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return "compiled"


def sweep(first, count):
    counts = Counter()
    for seed in range(first, first + count):
        try:
            counts[classify_mutant(seed)] += 1
        except Exception as error:
            counts["failed"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            frame = [x for x in frames if "/treadle/" in x.filename][-1]
            location = f"{Path(frame.filename).name}:{frame.lineno}"
            print(f"{location} seed {seed}: {error!r:.200}", flush=True)
    print(dict(counts))
    return counts["failed"] > 0


if __name__ == "__main__":
    sys.exit(sweep(*map(int, sys.argv[1:])))
