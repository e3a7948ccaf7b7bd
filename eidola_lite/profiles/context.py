"""What a workload is told as it is built: the machine, its GPUs, and where its randomness comes from."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from eidola_lite.errors import InputError
from eidola_lite.topology import Topology


@dataclass(frozen=True)
class BuildContext:
    """Where a workload is built: the machine, the GPUs that it gets, and its randomness."""

    topology: Topology
    gpus: tuple[int, ...]
    seed: int
    label: str = ""
    entered: Counter[str] = field(default_factory=Counter)
    """How many parts of each name have been built so far."""
    taken: frozenset[int] = frozenset()
    """The GPUs of earlier work that runs alongside, which a `placement` avoids."""
    is_noisy: bool = False
    """Whether skew or jitter will make every GPU differ once the work is built."""
    stragglers: dict[int, float] = field(default_factory=dict)
    """The GPUs whose compute will be slowed once the work is built. Work that times itself must know of them."""
    free: tuple[int, ...] = ()
    """The GPUs that a job may take in place of `gpus`. There are none if the user placed it."""
    draws: Counter[str] = field(default_factory=Counter)
    """How often randomness has been asked for, by its purpose. Work that asks for none is the same every time."""

    def enter(self, name: str) -> BuildContext:
        """The context of one part. Its randomness depends only on the parts of the same name before it."""
        self.entered[name] += 1
        return replace(self, label=f"{name}/{self.entered[name]}")

    def first_and_others(self) -> tuple[int, tuple[int, ...]]:
        """The GPUs of work that needs at least two."""
        if len(self.gpus) < 2:
            raise InputError("it needs two GPUs, and has one")
        return self.gpus[0], self.gpus[1:]

    def random(self, purpose: str, gpu: int = 0) -> np.random.Generator:
        """A generator for one purpose on one GPU, which no other draw disturbs."""
        self.draws[purpose] += 1
        return keyed_random(f"{self.seed}/{self.label}/{purpose}/{gpu}")


def keyed_random(key: str) -> np.random.Generator:
    """A generator that depends on the key alone."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(key.encode()).digest()[:16]))
