"""How far from exact a run may be."""

from __future__ import annotations

DEFAULT_TOLERANCE = 0.01
NOTICED = 0.01
"""A collective that takes more than this share of the run must also be within five tolerances of its own time."""
EXACT_WORK = 5_000_000
"""By default, rates are exact until solves have handled so many flows in all, which takes about a second."""
EXACT_SOLVES = 8
"""Flows that need no more solves than this are always shared exactly."""
_SOLVE_COST = 1000
"""A solve's fixed cost, counted in flows."""


class Leeway:
    """A run's tolerance, which never changes, and whether the run has made use of it.

    The makespan, and each GPU's finish, may differ from the exact run's by the tolerance, as a share of the makespan.
    """

    def __init__(self, given: float | None) -> None:
        """Without a `given` tolerance the default holds, and what is cheap to get exactly is got exactly."""
        self._given = given
        self.work = 0
        """The flows that solves have handled so far."""
        self.was_used = False

    @property
    def tolerance(self) -> float:
        return DEFAULT_TOLERANCE if self._given is None else self._given

    def for_solve(self, flows: int, earlier_solves: int) -> float:
        """Return the tolerance for one solve of so many flows, or 0 if it is to be exact."""
        self.work += flows + _SOLVE_COST
        if (self._given is None and self.work < EXACT_WORK) or earlier_solves < EXACT_SOLVES or not self.tolerance:
            return 0.0
        self.was_used = True
        return self.tolerance
