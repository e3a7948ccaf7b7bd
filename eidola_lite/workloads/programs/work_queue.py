"""A persistent kernel whose workgroups take tiles from a counter, against one that deals them out in advance."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from eidola_lite import units
from eidola_lite.errors import InputError
from eidola_lite.profiles import Atomic, Compute, Kernel, Profile
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_yields
from eidola_lite.profiles.phases.program import Me, Phases
from eidola_lite.units import Quantity
from eidola_lite.units.arguments import choice
from eidola_lite.workloads.base import Builder, Common, at_least_one, workload


def take_tiles(me: Me, costs: Sequence[float], home: int) -> Phases:
    """Ask the counter on the GPU `home` for the next tile, until none is left."""
    while (tile := (yield Atomic(to=home, flag="next"))) < len(costs):
        yield Compute(costs[tile], name="tile")


def own_tiles(me: Me, costs: Sequence[float], gpus: Sequence[int], workgroups: int) -> Phases:
    """Do every n-th tile, where n is the number of workgroups on all GPUs."""
    first = gpus.index(me.gpu) * workgroups + (me.workgroup or 0)
    for cost in costs[first :: len(gpus) * workgroups]:
        yield Compute(cost, name="tile")


@workload
def work_queue(
    tiles: int = 1024,
    tile: Quantity = "10us",
    spread: float = 0.9,
    workgroups: int = 8,
    split: str = "queue",
    **common: Unpack[Common],
) -> Builder:
    """Uneven tiles, shared among the workgroups of all GPUs. Add `stragglers=1@2` for a slow GPU.

    Args:
        tiles: How many there are in all.
        tile: The mean time of one.
        spread: Each takes from 1 - `spread` to 1 + `spread` times the mean, drawn by the seed.
        workgroups: How many each GPU has.
        split: With `queue` each workgroup takes its next tile from an atomic counter on the first GPU. With `static`
            they are dealt out in advance.

    Example:
        >>> even = work_queue(tiles=8, spread=0, workgroups=1, split="static", stragglers="1@3")
        >>> el.simulate(even, "pair").gpus.compute_s.round(6).tolist()  # the slow GPU still has to do half
        [4e-05, 0.00012]
    """
    tiles, workgroups = at_least_one(tiles, "tiles"), at_least_one(workgroups, "workgroups")
    mean, spread = units.seconds(tile, "tile"), units.number(spread, "spread")
    is_static = choice(split, "split", ["queue", "static"]) == "static"
    if spread > 1:
        raise InputError(f"spread is a share from 0 to 1, not {spread:g}")

    def build(context: BuildContext) -> ProfileData:
        gpus = context.gpus
        check_yields(2 * tiles + workgroups * len(gpus), "tiles or workgroups")
        costs = (mean * context.random("tiles").uniform(1 - spread, 1 + spread, tiles)).tolist()
        if is_static:
            program = partial(own_tiles, costs=costs, gpus=gpus, workgroups=workgroups)
        else:
            program = partial(take_tiles, costs=costs, home=gpus[0])
        return Profile(dict.fromkeys(gpus, (Kernel([program] * workgroups, name="tiles"),))).data

    return build
