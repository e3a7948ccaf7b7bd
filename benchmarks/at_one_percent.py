"""How far random contended work is from the exact run, with every approximation forced on at a tolerance of 1%."""

from __future__ import annotations

import numpy as np

from benchmarks.contended_cases import Errors, errors_of_case
from benchmarks.measuring import print_table

CASES = 1000
_ROWS = [
    ("Makespan", 100, 1, "%"),
    ("The worst GPU's finish, of the makespan", 100, 1, "%"),
    ("The worst collective's own time", 100, 5, "%"),
    ("The worst term of `explain()`", 1, 3, " points"),
]


def main() -> None:
    print_errors(f"Error in {CASES:,} cases", [errors_of_case(seed) for seed in range(CASES)])


def print_errors(title: str, errors: list[Errors]) -> None:
    rows = []
    for (name, scale, promised, unit), column in zip(_ROWS, np.array(errors).T):
        spread = (f"{each:.3f}{unit}" for each in np.percentile(column * scale, [50, 90, 99, 100]))
        rows.append([name, f"{promised}{unit}", f"{(column * scale <= promised).sum():,}", *spread])
    print_table([title, "Promised", "Cases within", "Median", "90%", "99%", "Worst"], rows)
