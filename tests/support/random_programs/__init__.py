"""Seeded random graphs, with the inputs of some calls, for property tests and the fuzzer.

They cover every op and element type, and odd, empty and symbolic shapes. Most steps continue
from the latest value, which gives the chains that fuse.
"""

from random_programs import arithmetic, control, elementwise, indexing, long, reductions, views
from random_programs.draft import LARGE, LONG, SMALL, RandomProgram, RandomProgramBuilder
from random_programs.loops import generate_loop_program

__all__ = ["LARGE", "LONG", "SMALL", "RandomProgram", "generate_loop_program", "random_program"]

MOVES = {
    **elementwise.MOVES,
    **views.MOVES,
    **reductions.MOVES,
    **indexing.MOVES,
}
"""Maps each move (a function from a value to a new value or None) to its sampling weight."""


def random_program(seed, steps=10, scale=SMALL, *, control_flow=False, fp_contract=True):
    """With fewer steps, the same seed gives the first part of the same program.

    Without `fp_contract`, the program relies on each of its products being rounded.
    """
    draft = RandomProgramBuilder(seed, scale, fp_contract=fp_contract)
    moves = MOVES | (control.MOVES if control_flow else {})
    moves |= {} if fp_contract else arithmetic.MOVES
    moves |= long.MOVES if scale is LONG else {}
    for _ in range(steps):
        while not draft.attempt(*draft.random.choices([*moves], moves.values())):
            pass
    return draft.program()
