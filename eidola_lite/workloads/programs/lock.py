"""Workgroups that take turns in a critical section, by a test-and-set lock or by a ticket lock."""

from __future__ import annotations

from functools import partial
from typing import Unpack

from eidola_lite import units
from eidola_lite.profiles import Atomic, Compute, Kernel, Profile, Wait, Write
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_yields
from eidola_lite.profiles.phases.program import Me, Phases
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import choice
from eidola_lite.workloads.base import Builder, Common, at_least_one, workload


def by_test_and_set(me: Me, turns: int, hold: float, think: float) -> Phases:
    """All who find the lock taken wait for the same thing. When it comes they all try again, and one wins."""
    for _ in range(turns):
        yield Compute(me.random.uniform(0, 2 * think), name="think")
        while (yield Atomic(me.gpu, "lock", set=1)) == 1:
            yield Wait("lock", equals=0)
        yield Compute(hold, name="hold")
        yield Write(me.gpu, flag="lock", set=0)


def by_ticket(me: Me, turns: int, hold: float, think: float) -> Phases:
    """Each waits for its own number, so they are served in the order in which they came."""
    for _ in range(turns):
        yield Compute(me.random.uniform(0, 2 * think), name="think")
        ticket = yield Atomic(me.gpu, "tickets")
        yield Wait("serving", equals=ticket)
        yield Compute(hold, name="hold")
        yield Write(me.gpu, flag="serving")


LOCKS = {"test_and_set": by_test_and_set, "ticket": by_ticket}


@workload
def lock(
    kind: str = "test_and_set",
    workgroups: int = 32,
    turns: int = 4,
    hold: Quantity = "1us",
    think: Quantity = "1us",
    **common: Unpack[Common],
) -> Builder:
    """The workgroups of the first GPU contend for one lock in its memory.

    Args:
        kind: `test_and_set`, whose losers wait until the lock looks free and then try again; or `ticket`.
        workgroups: How many contend.
        turns: How often each takes the lock.
        hold: The time for which it holds the lock.
        think: The mean time before each turn. Each is from none of it to twice it, drawn by the seed.

    Example:
        >>> herd, queue = el.compare(["lock", "lock:kind=ticket"], "dgx-h100", "monitor")
        >>> herd.wakeups > 10 * queue.wakeups
        True
    """
    workgroups, turns = at_least_one(workgroups, "workgroups"), at_least_one(turns, "turns")
    holding, thinking = units.seconds(hold, "hold"), units.seconds(think, "think")
    program = partial(LOCKS[choice(kind, "kind", LOCKS)], turns=turns, hold=holding, think=thinking)
    tries = workgroups // 2 if program.func is by_test_and_set else 0
    check_yields(workgroups * turns * (5 + tries), "workgroups or turns")

    def build(context: BuildContext) -> ProfileData:
        return Profile({context.gpus[0]: [Kernel([program] * workgroups, name="lock")]}).data

    return build
