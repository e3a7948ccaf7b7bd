"""What `calibrate` found, and how far to trust it. Logs and tables of kernels get the same report."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eidola_lite.display.frames import frame
from eidola_lite.display.summary import Summary
from eidola_lite.display.tables import Column
from eidola_lite.errors import counted
from eidola_lite.studies.calibration.diagnosis import Diagnosis
from eidola_lite.studies.summary import Study
from eidola_lite.topology import Topology
from eidola_lite.units import show_binary_size, show_size, show_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_POOR_FIT = 0.15


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Study):
    """A machine fitted to measurements, as `calibrate` returns it. Errors are mean absolute ones in time, as shares.

    Args:
        topology: The machine with its fitted library model, device model or software.
        error_before: The error of the machine as it was given.
        warnings: Sentences on what to doubt.
        diagnosis: For logs, how they compare with the machine as it was given.
        changes: The keys of a spec that were changed before the fit, since the logs show a poorer network.

    Example:
        >>> _ = open("times.csv", "w").write("workload,time_us\\nping_pong,3.1\\n")
        >>> el.calibrate("times.csv", "dgx-h100").error < 0.01
        True
    """

    topology: Topology
    error_before: float
    warnings: list[str]
    _parameters: list[dict[str, Any]]
    _rows: list[dict[str, Any]]
    diagnosis: Diagnosis | None = None
    changes: dict[str, str] = field(default_factory=dict)
    _subject: str = "device model"

    @property
    def error(self) -> float:
        """The error of the fitted machine."""
        return mean_error(self._rows)

    @property
    def held_out_error(self) -> float | None:
        """The error of each row under a fit that did not see it. It is None with fewer than three sizes or rows."""
        return None if self._rows[0]["held_out_error"] is None else mean_error(self._rows, "held_out_error")

    @property
    def undetermined(self) -> tuple[str, ...]:
        """The parameters that the measurements leave open. They stay at or near where they started."""
        return tuple(row["name"] for row in self._parameters if not row["determined"])

    @property
    def parameters(self) -> DataFrame:
        """A row for each parameter: its `name`, its value `before`, its fitted `value`, `unit` and `determined`."""
        return frame(self._parameters)

    @property
    def table(self) -> DataFrame:
        """A row for each measurement, with `measured_s`, the fitted `time_s`, `error` and `held_out_error`.

        A log's row also has `log`, `collective`, `ranks` and the columns of `bench`. A kernel's row has `kernel`
        and `workload`.
        """
        return frame(self._rows)

    def plot(self, ax: Axes | None = None, y: str | None = None) -> Axes:
        """Draw the fitted machine beside the logs against size, or each kernel's error against its measured time.

        Args:
            ax: The axes to draw on. By default, new ones.
            y: For logs, `time` (the default), `busbw` or `error`.

        Returns:
            The axes.

        Example:
            >>> _ = open("times.csv", "w").write("workload,time_us\\nping_pong,3.1\\n")
            >>> ax = el.calibrate("times.csv", "dgx-h100").plot()
        """
        from eidola_lite.studies.calibration import picture  # matplotlib is slow to import

        curves = [(f"{each.name}: off by {mean_error(each.rows):.1%}", each.rows) for each in series_of(self._rows)]
        return picture.draw(self.topology.name, curves, y, ax)

    def to_dict(self) -> dict[str, Any]:
        """Give everything but the topology as plain data.

        Returns:
            What `calibrate --json` prints. `benchmarks` has the rows once more, by log or by family of kernels.

        Example:
            >>> _ = open("times.csv", "w").write("workload,time_us\\nping_pong,3.1\\n")
            >>> el.calibrate("times.csv", "dgx-h100").to_dict()["rows"][0]["measured_s"]
            3.1e-06
        """
        rows = [dict(row) for row in self._rows]
        return {
            "error_before": self.error_before,
            "error": self.error,
            "held_out_error": self.held_out_error,
            "parameters": [dict(row) for row in self._parameters],
            "undetermined": list(self.undetermined),
            "rows": rows,
            "benchmarks": [
                each.facts | {"error": mean_error(each.rows), "rows": each.rows, "warnings": each.doubts()}
                for each in series_of(rows)
            ],
            "warnings": list(self.warnings),
            "diagnosis": self.diagnosis.to_dict() if self.diagnosis else None,
            "changes": dict(self.changes),
        }

    def _summary(self) -> Summary:
        unseen = "" if self.held_out_error is None else f", and {self.held_out_error:.1%} on rows left out of the fit"
        heading = (
            f"Fitted the {self._subject} of {self.topology.name} to {counted(len(self._rows), 'row')}. "
            f"The mean error in time was {self.error_before:.1%}; it is now {self.error:.1%}{unseen}."
        )
        fitted = [row for row in self._parameters if row["determined"]]
        columns = [Column.of("parameter", (row["name"] for row in fitted))] + [
            Column(title, [row[key] for row in fitted], [_with_unit(row[key], row["unit"]) for row in fitted])
            for key, title in (("before", "before"), ("value", "fitted"))
        ]
        sentences = [each.sentence() for each in series_of(self._rows)]
        if self.undetermined:
            sentences.append(
                f"These rows cannot determine {', '.join(self.undetermined)}. "
                "Rows of other kinds, sizes and GPU counts would settle more."
            )
        return Summary(heading, columns if fitted else [], sentences, self.warnings)


@dataclass(frozen=True)
class Series:
    """The rows of one table of a log, or of one family of kernels. `facts` are the columns that they share."""

    facts: dict[str, Any]
    rows: list[dict[str, Any]]

    @property
    def name(self) -> str:
        return (
            str(self.facts["kernel"]) if "kernel" in self.facts else "{collective} on {ranks} GPUs".format(**self.facts)
        )

    def sentence(self) -> str:
        """Say how well the rows are met, and which is met worst when it is left out of the fit."""
        log = f", in {Path(self.facts['log']).name}" if "log" in self.facts else ""
        fitted = f"{self.name}{log}: {counted(len(self.rows), 'row')}, off by {mean_error(self.rows):.1%}."
        if self.rows[0]["held_out_error"] is None:
            return fitted
        worst = max(self.rows, key=lambda row: abs(row["held_out_error"]))
        return (
            f"{fitted} Left out: {mean_error(self.rows, 'held_out_error'):.1%}, and at worst "
            f"{worst['held_out_error']:+.0%}, for {show_binary_size(worst['bytes']) if log else worst['workload']}."
        )

    def doubts(self) -> list[str]:
        """Warn if the fit is so poor that the rows may not be of this machine."""
        log, typical = self.facts.get("log"), np.median([abs(row["error"]) for row in self.rows])
        if log and all(row["error"] > _POOR_FIT for row in sorted(self.rows, key=lambda row: row["bytes"])[-2:]):
            return [
                f"{log}: the largest sizes ran faster than the fit can make them. "
                "Has the real machine faster links, or more of them, than the topology?"
            ]
        if typical <= _POOR_FIT:
            return []
        question = (
            "Do all logs come from this topology, launched in the same way?"
            if log
            else "Do their specs describe what ran, in the unit of the time's column, and has the topology the real "
            "machine's links?"
        )
        return [f"{log or self.name}: half the rows are off by over {typical:.0%}. {question}"]


def series_of(rows: Iterable[dict[str, Any]]) -> list[Series]:
    """Part the rows by their log's table or by their family, in the order in which those first appear."""
    found: dict[tuple[Any, ...], Series] = {}
    for row in rows:
        facts: dict[str, Any] = {key: row[key] for key in ("log", "collective", "ranks", "kernel") if key in row}
        found.setdefault(tuple(facts.values()), Series(facts, [])).rows.append(row)
    return list(found.values())


def mean_error(rows: Iterable[dict[str, Any]], column: str = "error") -> float:
    """Return the mean of the rows' absolute errors."""
    return float(np.mean([abs(row[column]) for row in rows]))


def _with_unit(value: float, unit: str) -> str:
    if unit == "s":
        return show_time(value)
    return show_size(value, unit) if unit else f"{value:.3g}" if value < 1000 else f"{value:.0f}"
