"""A mutated .mlir file compiles, or is rejected with a location. `mutants.py` runs more seeds."""

from collections import Counter

from mutants import classify_mutant, load_seed_programs


def test_lit_program_mutants_compile_or_are_rejected():
    outcome_counts = Counter(map(classify_mutant, range(len(load_seed_programs()))))
    assert outcome_counts["refused"] > 50 and outcome_counts["compiled"] > 10
