"""A diagnosis as its reader meets it: an object, a dictionary, and plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from eidola_lite.display.markup import card, paragraph
from eidola_lite.display.tables import Column, html_table
from eidola_lite.studies.calibration.diagnosis.bands import Band
from eidola_lite.studies.calibration.diagnosis.variants import as_keys

_HEADLINES = {
    "as_expected": "As expected: the log is within the spread between healthy machines of this kind.",
    "slower": "Slower than a healthy machine of this kind.",
    "faster": "Faster than expected. Has the real machine more links, faster ones, or a newer library?",
}


@dataclass(frozen=True)
class Cause:
    """One explanation of a slow log.

    Args:
        cause: In plain words.
        kind: A short name, such as `fewer_nics`. Two faults at once are joined by `+`.
        topology: A spec of the machine with this fault, or None if the machine was not made from a spec.
        settings: The keys that this spec adds, for `load_topology(machine, **settings)`.
        error: The mean absolute error in time that is left with this fault, as a share.
        explains: Whether the log is as expected on that machine. If not, the cause explains a part of it.
        tied: Whether the log fits it as well as it fits the first cause.
        times_s: For each row of the log, the time with this fault.

    Example:
        >>> slow = el.bench("all_reduce", "dgx-h100:nvls=false", sizes=["1MiB", "1GiB", "8GiB"])
        >>> _ = open("slow.log", "w").write(str(slow))
        >>> el.bench("all_reduce", "dgx-h100", log="slow.log").diagnosis.causes[0].topology
        'dgx-h100:nvls=false'
    """

    cause: str
    kind: str
    topology: str | None
    settings: dict[str, str]
    error: float
    explains: bool
    tied: bool
    times_s: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """Whether a log is normal for its machine, and if it is slower, why. `str()` gives it in words.

    Args:
        verdict: `as_expected`, `slower` or `faster`.
        bands: For each range of sizes, measured over expected time, and the spread that counts as normal.
        causes: Of a slower log, the likeliest first.
        next_runs: Sentences on the runs that would tell tied causes apart.
        notes: Sentences on what the log says of itself, and on what the verdict rests on.

    Example:
        >>> _ = open("my.log", "w").write(str(el.bench("all_reduce", "dgx-a100", sizes="1GiB..4GiB")))
        >>> el.bench("all_reduce", "dgx-a100", log="my.log").diagnosis.verdict
        'as_expected'
    """

    verdict: str
    bands: tuple[Band, ...]
    causes: tuple[Cause, ...]
    next_runs: tuple[str, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Give the diagnosis as plain data.

        Returns:
            What `bench --log --json` prints under `diagnosis`. A band that is not judged has no `spread`.

        Example:
            >>> _ = open("my.log", "w").write(str(el.bench("all_reduce", "dgx-a100", sizes="1GiB..4GiB")))
            >>> el.bench("all_reduce", "dgx-a100", log="my.log").diagnosis.to_dict()["causes"]
            []
        """
        bands = [
            asdict(band) | {"spread": band.spread if math.isfinite(band.spread) else None, "verdict": band.verdict}
            for band in self.bands
        ]
        return {
            "verdict": self.verdict,
            "bands": bands,
            "causes": [
                {key: value for key, value in asdict(cause).items() if key != "times_s"} for cause in self.causes
            ],
            "next_runs": list(self.next_runs),
            "notes": list(self.notes),
        }

    def __repr__(self) -> str:
        return "\n".join([_HEADLINES[self.verdict], *map(_band_line, self.bands), *self._cause_lines(), *self.notes])

    def _repr_html_(self) -> str:
        columns = [
            Column.of("sizes", (band.sizes for band in self.bands)),
            Column.of("times the expected time", (band.ratio for band in self.bands), "{:.2f}".format),
            Column.of("", map(_judgement, self.bands)),
        ]
        return card(_HEADLINES[self.verdict], html_table(columns), *map(paragraph, [*self._cause_lines(), *self.notes]))

    def _cause_lines(self) -> Iterator[str]:
        if self.verdict != "slower":
            return
        if not self.causes:
            yield "None of the usual causes explains it. Is this the machine that the log was measured on?"
            return
        if self.causes[0].explains:
            yield "What would explain it, the likeliest first:"
        else:
            yield "None of the usual causes explains all of it. These explain a part:"
        for number, cause in enumerate(self.causes, start=1):
            yield f"  {number}. {cause.cause[0].upper()}{cause.cause[1:]}. That leaves an error of {cause.error:.1%}."
            yield f"     {cause.topology or as_keys(cause.settings)}"
        tied = [str(number) for number, cause in enumerate(self.causes, start=1) if cause.tied]
        if len(tied) > 1:
            yield f"This log cannot tell {', '.join(tied[:-1])} and {tied[-1]} apart."
            yield from (f"  {sentence}" for sentence in self.next_runs)


def _band_line(band: Band) -> str:
    return f"  {band.sizes:17}{band.ratio:5.2f} times the expected time {_judgement(band)}"


def _judgement(band: Band) -> str:
    normal = f"normal is {1 / (1 + band.spread):.2f} to {1 + band.spread:.2f}"
    mark = "" if band.verdict == "as_expected" else f": {band.verdict}"
    return f"({normal}){mark}" if math.isfinite(band.spread) else "(not judged)"
