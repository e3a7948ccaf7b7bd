"""A consumer that takes its peers' data as it arrives, against one that takes it in a fixed order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from eidola_lite import units
from eidola_lite.profiles import Compute, Kernel, Profile, Wait, WaitAny, Write
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.phases.program import Me, Phases
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import choice
from eidola_lite.workloads.base import Builder, Common, some_bytes, workload


def sender(me: Me, to: int, size: float, work: float) -> Phases:
    yield Compute(me.random.uniform(0, 2 * work), name="produce")
    yield Write(to, size, flag=f"from{me.gpu}")


def as_they_come(me: Me, peers: Sequence[int], work: float) -> Phases:
    missing = [f"from{peer}" for peer in peers]
    while missing:
        missing.remove((yield WaitAny(missing)))
        yield Compute(work, name="consume")


def in_order(me: Me, peers: Sequence[int], work: float) -> Phases:
    for peer in peers:
        yield Wait(f"from{peer}")
        yield Compute(work, name="consume")


@workload
def first_come(
    bytes: Quantity = "16KiB",
    produce: Quantity = "20us",
    consume: Quantity = "5us",
    order: str = "arrival",
    **common: Unpack[Common],
) -> Builder:
    """Every other GPU sends one piece to the first, which works on each piece in turn.

    Args:
        bytes: The size of a piece.
        produce: The mean time to make one. Each sender takes from none of it to twice it, drawn by the seed.
        consume: The time that the first GPU works on one.
        order: With `arrival` it takes whichever piece is there. With `fixed` it takes them by their GPU's rank.

    Example:
        >>> any_first, fixed = el.compare(["first_come", "first_come:order=fixed"], "dgx-h100")
        >>> any_first.makespan_s < fixed.makespan_s
        True
    """
    size, making, using = some_bytes(bytes), units.seconds(produce, "produce"), units.seconds(consume, "consume")
    consumer = in_order if choice(order, "order", ["arrival", "fixed"]) == "fixed" else as_they_come

    def build(context: BuildContext) -> ProfileData:
        first, peers = context.first_and_others()
        sending = (Kernel([partial(sender, to=first, size=size, work=making)], name="sender"),)
        consuming = (Kernel([partial(consumer, peers=peers, work=using)], name="consumer"),)
        return Profile({first: consuming, **dict.fromkeys(peers, sending)}).data

    return build
