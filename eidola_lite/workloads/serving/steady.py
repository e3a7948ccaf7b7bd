"""A deployment's mean times in closed form, for fits that must know how they move with the software's figures.

It leaves out what those figures don't change: the collectives, the caches' way, and the wait for room. A fit adds what
one simulation took beyond this.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache, partial

from eidola_lite.catalog.rates import step_figures
from eidola_lite.profiles.context import BuildContext
from eidola_lite.topology import Topology
from eidola_lite.units.arguments import choice
from eidola_lite.workloads.base import Keys, context_asked_for
from eidola_lite.workloads.serving.iterations import BatchShape, IterationTimer
from eidola_lite.workloads.serving.workload import ServingKeys

METRICS = ("total_s", "token_s", "first_token_s", "token_p99_s", "first_token_p99_s")
_ROUNDS = 8
"""With arrivals, the batch and the time for a token depend on each other. So many rounds settle the two."""


class SteadyState:
    """Every request has the mean lengths, and every iteration the mean batch."""

    def __init__(self, arguments: Keys, topology: Topology, metric: str | None = None) -> None:
        self._metric = choice(metric or METRICS[0], "metric", METRICS)
        where = context_asked_for({**arguments, "placement": None}, BuildContext(topology, topology.gpus, seed=0))
        plan, self._card = ServingKeys(arguments).deployment(where), topology.accelerator(where.gpus[0])
        requests, pools = plan.requests, list(plan.meshes)
        self._decoders, self._prefillers = pools[0], pools[-1]
        self._prompt, self._output = round(requests.prompts.mean()), float(requests.outputs.mean())
        self._chunk, self._users = plan.chunk, requests.users
        self._span_s = 0.0 if requests.arrivals_s is None else float(requests.arrivals_s[-1]) / len(requests)
        self._groups = self._decoders.workers * self._decoders.data
        self._in_step = plan.meshes[self._decoders][0].data
        one_cache = self._decoders.served_on(self._card).cache_bytes(self._prompt + self._output)
        self._most_batch = min(plan.max_batch, plan.rooms[self._decoders] / one_cache if one_cache else math.inf)

    def seconds(self, software: Mapping[str, float]) -> float:
        card = self._card.with_figures(software=software)
        timers = {pool: IterationTimer(pool.served_on(card)) for pool in {self._decoders, self._prefillers}}
        times_s = cache(partial(self._times_s, timers[self._decoders], timers[self._prefillers]))
        token_s = first_s = 0.0
        for _ in range(1 if self._users else _ROUNDS):
            # By Little's law, an arrival finds as many others as come in the time of an answer.
            others = token_s * self._output / self._span_s if self._span_s else math.inf
            batch = self._users // self._groups if self._users else 1 + others / self._groups
            whole, part = divmod(max(min(batch, self._most_batch), 1), 1)
            below = times_s(int(whole))
            above = times_s(int(whole) + 1) if part else below
            token_s, first_s = (low + part * (high - low) for low, high in zip(below, above))
        first_s += step_figures(card)["request_us"] * 1e-6
        total_s = first_s + token_s * (self._output - 1)
        return {"total_s": total_s, "token_s": token_s, "first_token_s": first_s}[self._metric.replace("_p99", "")]

    def _times_s(self, decoder: IterationTimer, prefiller: IterationTimer, batch: int) -> tuple[float, float]:
        """Return the time for a token and to the first, if each tensor group decodes so many sequences."""
        alone = BatchShape(batch, batch * self._in_step, batch, self._prompt + self._output / 2, batch)
        alone_s, piece = sum(decoder(alone)), min(self._prompt, self._chunk)
        # A piece from the middle of the prompt stands for all of them.
        count, pieces = self._prompt / piece, (((self._prompt - piece) // 2, (self._prompt + piece) // 2),)
        waiting_s = (1 + decoder.admission_iterations) * alone_s if alone.all_tokens > 1 else 0
        if self._prefillers is not self._decoders:
            return alone_s, waiting_s + count * sum(prefiller(BatchShape(piece, piece, 0, 0, 1, pieces)))
        mixed_s = sum(decoder(alone._replace(tokens=batch + piece, all_tokens=alone.all_tokens + piece, pieces=pieces)))
        # In the course of one answer, each of the others in the batch is replaced by a new prompt.
        others = (alone.all_tokens - 1) * count / self._output
        return alone_s + others * (mixed_s - alone_s), waiting_s + count * mixed_s
