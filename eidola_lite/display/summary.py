"""A study's outcome in words and tables, from which the terminal, a notebook and a report all show it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from eidola_lite.display.markup import card, code, paragraph
from eidola_lite.display.tables import Column, html_table, text_table

_MOST_NOTEBOOK_ROWS = 60


class StudyInputs(TypedDict):
    """What a study was given, as plain values."""

    settings: dict[str, str]
    """Each argument as it would be typed. Those that were left at their defaults are left out."""
    about: list[str]
    """Sentences on what the specs came to, such as the size of the model and the number of GPUs."""
    command: str | None
    """What repeats the study. None if it was given a function or an object that no spec makes."""
    call: str
    """The same in Python."""
    version: str


@dataclass(frozen=True)
class Summary:
    heading: str
    columns: Sequence[Column]
    """The table, which shows only what differs from row to row. There may be none."""
    sentences: Sequence[str]
    """The answer."""
    warnings: Sequence[str]
    preface: Sequence[str] = ()
    """How the workload was made, such as what a trace's import did."""
    commands: Sequence[str] = ()
    """What to type next. They follow the sentences."""
    footnotes: Sequence[str] = ()
    """How to read the table."""
    more_tables: Mapping[str, Sequence[Column]] = field(default_factory=dict)
    """By their headings. Only a page shows these, and the two fields below."""
    explanations: Mapping[str, str] = field(default_factory=dict)
    """Why each run took its time, by its name."""
    inputs: StudyInputs | None = None

    def text(self) -> str:
        table = [text_table(self.columns), *self.footnotes] if self.columns else []
        return "\n".join([self.heading, *table, *self.sentences, *self.commands, *self._warnings()])

    def html(self) -> str:
        table = [html_table(self.columns, _MOST_NOTEBOOK_ROWS), *map(paragraph, self.footnotes)]
        words = [*map(paragraph, self.sentences), *map(code, self.commands), *map(paragraph, self._warnings())]
        return card(self.heading, *words, *table)

    def _warnings(self) -> list[str]:
        return [f"Warning: {each}" for each in self.warnings]
