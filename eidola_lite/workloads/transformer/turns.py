"""What one GPU does in a slot of the schedule: its units' passes, and the replicas' traffic around each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from eidola_lite.workloads.transformer.exchanges import has_exchange, side_by_side
from eidola_lite.workloads.transformer.job import Training
from eidola_lite.workloads.transformer.layers import Layers, Unit
from eidola_lite.workloads.transformer.operations import CollectiveOp, Operation
from eidola_lite.workloads.transformer.schedules import BACKWARD, FORWARD, WEIGHTS, TurnKind
from eidola_lite.workloads.transformer.state import State


class Visit(NamedTuple):
    """A pass through one unit, with the weights that must be gathered before it and the gradients to reduce after."""

    gathers: Sequence[CollectiveOp]
    operations: Sequence[Operation]
    reductions: Sequence[CollectiveOp]


class SlotWork:
    """The one account of a slot's work, which a step plays and a bound adds up."""

    def __init__(self, job: Training, layers: Layers) -> None:
        self._job, self._recipe, self._layers = job, job.recipe, layers
        self.visits = cache(self._visits)
        self._visit = cache(self._new_visit)
        self._pairs: dict[tuple[int, int], Visit] = {}

    def on_receiving(self) -> list[CollectiveOp]:
        """Each GPU of a tensor group is sent its own part of the hidden state, and may need it whole."""
        job = self._job
        needs_all = job.mesh.tensor > 1 and not job.recipe.sequence_parallel
        return [CollectiveOp("pipeline", "tensor", "all_gather", job.hidden_bytes)] if needs_all else []

    def _visits(self, tasks: tuple[TurnKind, ...]) -> list[Visit]:
        each = [self._of_task(task) for task in tasks]
        if len(each) == 2 and self._recipe.expert_overlap:
            return list(self._paired(*each))
        return [visit for visits in each for visit in visits]

    def _of_task(self, task: TurnKind) -> list[Visit]:
        units = self._layers.units(task.chunk)
        return [self._visit(unit, task.kind, task.is_edge) for unit in (units if task.kind == FORWARD else units[::-1])]

    def _new_visit(self, unit: Unit, kind: str, is_edge: bool) -> Visit:
        """Sharded weights are gathered for every use, and sharded gradients are reduced as they are made.

        Otherwise the last update's weights are gathered for their first use, and gradients reduced once they are final.
        """
        recipe, state = self._recipe, State(self._job, unit.common_parameters, unit.expert_parameters)
        is_overlapped_edge = is_edge and recipe.overlap
        gathers = (recipe.shards("parameters") and kind != WEIGHTS) or (is_overlapped_edge and kind == FORWARD)
        reduces = kind in (BACKWARD, WEIGHTS) and (recipe.shards("gradients") or is_overlapped_edge)
        return Visit(
            state.gathers() if gathers else [], unit.passes[kind], state.reductions(is_edge) if reduces else []
        )

    def _paired(self, forward: list[Visit], backward: list[Visit]) -> Iterator[Visit]:
        """Layers with experts go two by two. Other units, and those that find no partner, go alone."""
        rest = iter(backward)
        for ahead in forward:
            for back in rest if has_exchange(ahead.operations) else ():
                if has_exchange(back.operations):
                    yield self._pair(ahead, back)
                    break
                yield back
            else:
                yield ahead
        yield from rest

    def _pair(self, ahead: Visit, back: Visit) -> Visit:
        if (key := (id(ahead), id(back))) not in self._pairs:  # alike layers share their visits
            both = list(side_by_side(self._job, ahead.operations, back.operations))
            self._pairs[key] = Visit([*ahead.gathers, *back.gathers], both, back.reductions)
        return self._pairs[key]
