"""CSV as people and spreadsheets save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice

from eidola_lite.errors import InputError, quoted, squash
from eidola_lite.files.disk import PathLike, refuse_nul, write_text

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 200
_SPREADSHEET_ERROR = re.compile(r"#(?:[\w/¡¿]+[!?]|N/[ADV]|NV|#{2,})")
"""Such as #DIV/0!, or the #### of a narrow column. It opens a row that is no comment."""
_NUMERIC = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d{1,3})?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\D\d*)?") for mark in ".,"}


@dataclass(frozen=True)
class Sheet:
    """The rows under a header. Columns are named without case or separators."""

    columns: list[str]
    rows: list[tuple[int, dict[str, str]]]
    """Each row's line, and its cells by column."""
    delimiter: str

    def column(self, *names: str) -> str | None:
        """The first of `names` that the sheet has."""
        return next((name for name in names if name in self.columns), None)

    def number(self, cell: str, name: str, *, whole: bool = False) -> Decimal:
        """A cell's exact value. Whether 1,024 holds a decimal comma is settled by the other cells."""
        if cell.isdecimal() and len(cell) < 40:
            return Decimal(cell)
        digits = re.sub(r"[\s'’_]", "", cell).replace("−", "-")
        if not _NUMERIC.fullmatch(digits):
            raise InputError(f"{name} must be a number, not {quoted(cell)}")
        mark = _decimal_mark(digits)
        if _EITHER_WAY.fullmatch(digits):
            mark = self._settle(digits, name, whole)
        thousands = "." if mark == "," else ","
        if thousands in digits and not _GROUPED[thousands].fullmatch(digits):
            raise InputError(f"{name} must be a number, not {quoted(cell)}")
        return Decimal(digits.replace(thousands, "").replace(",", "."))

    def _settle(self, digits: str, name: str, whole: bool) -> str:
        if len(self._marks_seen) == 1 and not (whole and digits[-4] in self._marks_seen):
            return next(iter(self._marks_seen))
        if whole and not digits.endswith("000"):
            return "," if digits[-4] == "." else "."
        if digits[-4] == "." and (self.delimiter == "," or self._marks_seen == {"."}):
            return "."
        if whole and digits[-4] == "," == self.delimiter:
            return "."
        raise InputError(
            f"{name} {quoted(digits)} is ambiguous: is {quoted(digits[-4])} a decimal mark, or between "
            "thousands? Save the file without thousands separators, and with decimal points"
        )

    @cached_property
    def _marks_seen(self) -> set[str]:
        cells = {cell for _, row in self.rows for cell in row.values() if "." in cell or "," in cell}
        return {_decimal_mark(c) for c in cells if _NUMERIC.fullmatch(c) and not _EITHER_WAY.fullmatch(c)}


def _decimal_mark(digits: str) -> str:
    last = max(".,", key=digits.rfind)
    return last if digits.count(last) <= 1 else ".,".replace(last, "")


def column_key(title: str) -> str:
    """A column's title without case or separators."""
    return squash(title.replace("µ", "u").replace("μ", "u"))


def header_lines(content: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each way in which one of the first lines could be a header: its index, the delimiter and the column keys.

    csv.Sniffer would misjudge a file with title rows or decimal commas, whereas a header proves its delimiter.
    """
    for index, line in enumerate(islice(io.StringIO(content[:200_000]), _MOST_TITLE_LINES)):
        for delimiter in _DELIMITERS:
            if delimiter in line:
                yield index, delimiter, [column_key(cell) for cell in line.split(delimiter)]


def find_header(content: str, is_header: Callable[[list[str]], bool]) -> tuple[int, str] | None:
    """The index of the header's line and the delimiter, below any title or progress lines."""
    return next(((index, mark) for index, mark, columns in header_lines(content) if is_header(columns)), None)


def read_sheet(content: str, is_header: Callable[[list[str]], bool]) -> Sheet:
    """The table under the first line whose column keys satisfy `is_header`."""
    refuse_nul(content)
    found = find_header(content, is_header)
    if found is None:
        raise InputError("no header row names the columns")
    skipped, delimiter = found
    records = _records(content, skipped, delimiter)
    columns = [column_key(cell) for cell in next(records)[1]]
    for column in columns:
        if column and columns.count(column) > 1:
            raise InputError(f"line {skipped + 1}: the column {quoted(column)} is given twice")
    width = max((index + 1 for index, column in enumerate(columns) if column), default=0)
    rows = []
    for line, cells in records:
        if not any(cells) or (cells[0].startswith("#") and not _SPREADSHEET_ERROR.fullmatch(cells[0])):
            continue
        if column_key(cells[0]) == columns[0] and [column_key(cell) for cell in cells] == columns:
            continue  # files pasted together repeat their header
        if any(cells[width:]):
            raise InputError(
                f"line {line}: {len(cells)} cells under {width} columns. Does a value hold a {delimiter!r}?"
            )
        if len(cells) < width and line > content.count("\n"):
            raise InputError(f"line {line}: the file is cut off: {len(cells)} cells under {width} columns")
        rows.append((line, dict(zip(columns, cells + [""] * (width - len(cells))))))
    return Sheet(columns, rows, delimiter)


def _records(content: str, skipped: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    lines = islice(io.StringIO(content), skipped, None)
    # Spaces after a closing quote are common, and the strict reader would refuse them.
    padding = re.compile(rf'(?<=[^"]") +(?={re.escape(delimiter)}|$)')
    tidy = (padding.sub("", line) if '" ' in line else line for line in lines)
    reader = csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield skipped + reader.line_num, [cell.strip() for cell in cells]
    except csv.Error as error:
        cause = "the file is cut off inside quotes" if "end of data" in str(error) else f"bad CSV ({error})"
        raise InputError(f"line {skipped + reader.line_num}: {cause}") from None


def write_sheet(path: PathLike, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV in which text stays text: what a spreadsheet would run gets an apostrophe in front."""
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in rows)
    write_text(path, out.getvalue())


def _inert(value: object) -> object:
    if isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in tuple("\t\r\n")):
        return "'" + value
    return "" if value != value else value


def as_written(cell: str) -> str:
    """A cell without the apostrophe that `write_sheet` has put before it."""
    return cell[1:] if cell[:2] in ("'=", "'+", "'-", "'@") else cell
