"""A deployment's mean figures in closed form: every request has the mean lengths, and every iteration the mean batch.

They guide a search to the layouts that are worth a run, and tell a fit how the times move with the software's figures.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property

from eidola_lite.catalog import Accelerator
from eidola_lite.catalog.rates import step_figures
from eidola_lite.profiles.context import BuildContext
from eidola_lite.topology import Topology
from eidola_lite.units.arguments import choice
from eidola_lite.workloads.base import Keys, context_asked_for
from eidola_lite.workloads.serving.collectives import WorkerCollectives
from eidola_lite.workloads.serving.front_end import Deployment
from eidola_lite.workloads.serving.iterations import BatchShape, IterationTimer
from eidola_lite.workloads.serving.pools import WorkerPool
from eidola_lite.workloads.serving.workload import ServingKeys

TIMES = ("total_s", "token_s", "first_token_s", "token_p99_s", "first_token_p99_s")
_ROUNDS = 8
"""The batch and the time for a token depend on each other. So many rounds settle the two."""
_FULLEST = 0.9
"""The wait for prefill workers is that of M/D/1, at no more than this load."""


class WorkerForecast:
    """The mean times of one worker of a pool."""

    def __init__(
        self, plan: Deployment, pool: WorkerPool, card: Accelerator, collectives: WorkerCollectives | None = None
    ) -> None:
        served = pool.served_on(card)
        self.pool, self._timer, self._figures = pool, IterationTimer(served, collectives), step_figures(card)
        self.prompt, self.output = plan.requests.mean_lengths
        self._in_step, self._chunk = plan.meshes[pool][0].data, plan.chunk
        one_cache = served.cache_bytes(self.prompt + self.output)
        self.most_batch = min(plan.max_batch, plan.rooms[pool] / one_cache if one_cache else math.inf)
        # A piece from the middle of the prompt stands for all of them.
        self._piece = piece = min(self.prompt, self._chunk)
        self._middle = (self.prompt - piece) // 2, (self.prompt + piece) // 2
        self._times_s = cache(self._whole_batch_s)

    @cached_property
    def prefill_s(self) -> float:
        """The time for one prompt, with nothing else to do."""
        return self.prompt / self._piece * self._with_prompts_s(BatchShape(0, 0, 0, 0, 0), 1)

    @cached_property
    def prompts_per_s(self) -> float:
        """The most prompts that it can take in a second."""
        pieces = self._chunk // self._piece
        full_s = self._with_prompts_s(BatchShape(0, 0, 0, 0, 0), pieces * self._in_step)
        return self.pool.data * pieces * self._piece / self.prompt / full_s

    def times_s(self, batch: float, *, prefills: bool) -> tuple[float, float]:
        """Return the time for a token, and its own part of the time to the first, at this mean batch in each group."""
        whole, part = divmod(max(batch, 1), 1)
        below = self._times_s(int(whole), prefills)
        above = self._times_s(int(whole) + 1, prefills) if part else below
        return below[0] + part * (above[0] - below[0]), below[1] + part * (above[1] - below[1])

    def _whole_batch_s(self, batch: int, prefills: bool) -> tuple[float, float]:
        alone = BatchShape(batch, batch * self._in_step, batch, self.prompt + self.output / 2, batch)
        alone_s, pieces = sum(self._timer(alone)), self.prompt / self._piece
        # In the course of one answer, each of the others in the batch is replaced by a new prompt.
        others = (alone.all_tokens - 1) * pieces / self.output if prefills else 0
        mixed_s = self._with_prompts_s(alone, max(others, 1)) if prefills else 0
        token_s = alone_s + min(others, 1) * (mixed_s - alone_s)
        waiting_s = token_s + self._figures["admission_iterations"] * alone_s if alone.all_tokens > 1 else 0
        return token_s, self._figures["request_us"] * 1e-6 + waiting_s + pieces * mixed_s

    def _with_prompts_s(self, alone: BatchShape, pieces: float) -> float:
        """Time an iteration that has so many pieces of prompts, which are spread over the tensor groups."""
        own = max(pieces / self._in_step, 1)
        shape = alone._replace(
            tokens=alone.tokens + round(own * self._piece),
            all_tokens=alone.all_tokens + round(pieces * self._piece),
            sequences=alone.sequences or round(own),
            pieces=(self._middle,) * round(own),
        )
        return sum(self._timer(shape))


@dataclass(frozen=True)
class DeploymentForecast:
    """So many workers that decode, and so many that only prefill."""

    decoder: WorkerForecast
    workers: int
    prefiller: WorkerForecast | None = None
    prefill_workers: int = 0

    def metrics(self, users: int | None, rate: float = 0) -> dict[str, float]:
        """Forecast the workload's metrics, for a closed loop or else for arrivals. Percentiles are taken as means."""
        decoder, prefiller = self.decoder, self.prefiller
        groups, output = self.workers * decoder.pool.data, decoder.output
        most_prompts = self.prefill_workers * prefiller.prompts_per_s if prefiller else math.inf
        batch, served, token_s, first_s = min((users or 0) / groups, decoder.most_batch), 0.0, 0.0, 0.0
        for _ in range(_ROUNDS):
            token_s, first_s = decoder.times_s(batch, prefills=not prefiller)
            if prefiller:
                load = min(served / most_prompts, _FULLEST)
                first_s += prefiller.prefill_s * (1 + load / (2 * (1 - load)))
            asked = users / (first_s + token_s * (output - 1)) if users else rate
            served = min(asked, most_prompts, groups * decoder.most_batch / (token_s * output))
            # By Little's law, a group decodes as many as come in the time of an answer. An arrival is one more.
            batch = min(served * token_s * output / groups + (not users), decoder.most_batch)
        if users:
            first_s = users / served - token_s * (output - 1)
        gpus = self.workers * decoder.pool.size + (self.prefill_workers * prefiller.pool.size if prefiller else 0)
        return {
            **dict.fromkeys(["token_s", "token_p99_s"], token_s),
            **dict.fromkeys(["first_token_s", "first_token_p99_s"], first_s),
            "total_s": first_s + token_s * (output - 1),
            "tokens_per_s_per_gpu": served * output / gpus,
            "tokens_per_s_per_user": 1 / token_s,
            "requests_per_s": served,
            "keeps_up": served >= rate,
        }


class SteadyState:
    """One time of a deployment, without its collectives. A fit adds what one simulation took beyond this."""

    def __init__(self, arguments: Keys, topology: Topology, metric: str | None = None) -> None:
        self._metric = choice(metric or TIMES[0], "metric", TIMES)
        where = context_asked_for({**arguments, "placement": None}, BuildContext(topology, topology.gpus, seed=0))
        self._plan, self._card = ServingKeys(arguments).deployment(where), topology.accelerator(where.gpus[0])

    def seconds(self, software: Mapping[str, float]) -> float:
        plan, card = self._plan, self._card.with_figures(software=software)
        decoder, *prefillers = (WorkerForecast(plan, pool, card) for pool in plan.meshes)
        whole = DeploymentForecast(decoder, decoder.pool.workers)
        for prefiller in prefillers:
            whole = replace(whole, prefiller=prefiller, prefill_workers=prefiller.pool.workers)
        return whole.metrics(plan.requests.users, plan.requests.rate)[self._metric]
