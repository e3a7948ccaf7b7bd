"""A producer and a consumer that pass items through a few slots, whose flags are set and reset."""

from __future__ import annotations

from functools import partial
from typing import Unpack

from eidola_lite import units
from eidola_lite.profiles import Compute, Kernel, Profile, Wait, Write
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_yields
from eidola_lite.profiles.phases.program import Me, Phases
from eidola_lite.units import Quantity
from eidola_lite.workloads.base import Builder, Common, at_least_one, some_bytes, workload


def producer(me: Me, to: int, items: int, slots: int, size: float, work: float) -> Phases:
    """Each GPU has its own copy of a slot's flag, which is 1 while the slot is full."""
    for item in range(items):
        full = f"slot{item % slots}"
        yield Compute(work, name="produce")
        yield Wait(full, equals=0)
        yield Write(me.gpu, flag=full, set=1)
        yield Write(to, size, flag=full, set=1)


def consumer(me: Me, source: int, items: int, slots: int, work: float) -> Phases:
    for item in range(items):
        full = f"slot{item % slots}"
        yield Wait(full, equals=1)
        yield Compute(work, name="consume")
        yield Write(me.gpu, flag=full, set=0)
        yield Write(source, flag=full, set=0)


@workload
def ring_buffer(
    slots: int = 4,
    items: int = 64,
    bytes: Quantity = "4KiB",
    produce: Quantity = "1us",
    consume: Quantity = "1us",
    **common: Unpack[Common],
) -> Builder:
    """The first GPU fills the slots of a ring on the second, and must wait whenever the next is still full.

    Args:
        slots: How many items the ring holds.
        items: How many go through it.
        bytes: The size of one.
        produce: The time to make one.
        consume: The time to use one, after which its slot is free.

    Example:
        >>> one, four = el.compare(["ring_buffer:slots=1", "ring_buffer:slots=4"], "pair", "ideal")
        >>> round(one.makespan_s / four.makespan_s)  # with one slot, each item waits for a round trip
        3
    """
    slots, items, size = at_least_one(slots, "slots"), at_least_one(items, "items"), some_bytes(bytes)
    making, using = units.seconds(produce, "produce"), units.seconds(consume, "consume")
    check_yields(4 * items, "items")

    def build(context: BuildContext) -> ProfileData:
        first, (second, *_) = context.first_and_others()
        fill = partial(producer, to=second, items=items, slots=slots, size=size, work=making)
        drain = partial(consumer, source=first, items=items, slots=slots, work=using)
        return Profile({first: [Kernel([fill], name="producer")], second: [Kernel([drain], name="consumer")]}).data

    return build
