"""What the parts of a machine cost: by the user's price file, or in assumed relative units."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eidola_lite import units
from eidola_lite.catalog import load_accelerator
from eidola_lite.errors import InputError, listed, located, quoted, squash
from eidola_lite.files.disk import PathLike
from eidola_lite.files.documents import as_list, as_mapping, check_format, fields_of, place, read_document
from eidola_lite.studies.search.parts import GPU, LINK, NIC, PARTS, SWITCH_PORT, Part, bill_of_materials
from eidola_lite.topology import Topology
from eidola_lite.topology.library import LINK_KINDS
from eidola_lite.units.arguments import choice, text

PricesLike = PathLike | Mapping[str, Any]


class MissingPrice(InputError):
    """The prices lack a part of a machine. That is their fault, and no reason to leave the machine out of a search."""


@dataclass(frozen=True)
class Price:
    """One entry of a price file."""

    part: str
    amount: float
    kind: str | None = None
    """A GPU's name or a link's kind. None is any GPU, or the links of the machine's outermost fabric."""
    rate: float | None = None
    """None is any rate."""


@dataclass(frozen=True)
class BillLine:
    """One line of a machine's bill."""

    part: Part
    count: int
    price: float
    """Of one."""
    is_scaled: bool = False
    """Whether the price is that of another rate, in proportion."""

    def to_dict(self) -> dict[str, Any]:
        return {**self.part._asdict(), "count": self.count, "price": self.price, "cost": self.count * self.price}

    def __str__(self) -> str:
        part, kind, rate = self.part
        return f"{kind} {part}" + (f" of {units.show_size(rate, 'B/s')}" if rate else "")


@dataclass(frozen=True)
class Prices:
    """A price list, in one currency or unit."""

    unit: str
    entries: Sequence[Price]
    source: str = "prices"
    """What an error calls it."""

    def bill(self, machine: Topology) -> list[BillLine]:
        """Price each part of a machine. A part that has no price is an error, which says what to add."""
        parts = bill_of_materials(machine)
        kinds = {part.kind for part in parts if part.part == LINK}
        outermost = next((kind for kind in ("network", "peer", "pcie") if kind in kinds), None)
        offers = {part: self._offers(part, outermost) for part in parts}
        if wanted := dict.fromkeys(_entry_to_add(part) for part in parts if not offers[part]):
            raise MissingPrice(
                f"{self.source}: some parts of {machine.name} have no price. Add these, with 0 for what is free:\n"
                + "\n".join(wanted)
            )
        return [_line(part, count, offers[part]) for part, count in parts.items()]

    def warnings(self, lines: Sequence[BillLine]) -> Iterator[str]:
        """Say where the prices of these lines are guesses."""
        if self is ASSUMED:
            if len({line.part for line in lines if line.part.part == GPU}) > 1:
                yield "The assumed prices put every kind of GPU at 100. Give a price file to weigh one against another."
            return
        if scaled := dict.fromkeys(str(line) for line in lines if line.is_scaled):
            yield f"The prices have no {listed(scaled)}, so that of the nearest rate was scaled in proportion."

    def _offers(self, part: Part, outermost: str | None) -> list[Price]:
        offers = [each for each in self.entries if each.part == part.part]
        fitting = [each for each in offers if each.kind and squash(each.kind) == squash(part.kind)]
        if not fitting and (part.part == GPU or part.kind == outermost):
            fitting = [each for each in offers if each.kind is None]
        return fitting


def _line(part: Part, count: int, offers: Sequence[Price]) -> BillLine:
    for offer in sorted(offers, key=lambda each: each.rate is None):
        if offer.rate is None or math.isclose(offer.rate, part.rate or 0, rel_tol=0.01):
            return BillLine(part, count, offer.amount)
    ratios = {(part.rate or 0) / each.rate: each for each in offers if each.rate}
    nearest = min(ratios, key=lambda ratio: abs(math.log(ratio)))
    return BillLine(part, count, ratios[nearest].amount * nearest, is_scaled=True)


def _entry_to_add(part: Part) -> str:
    return f"- {{part: {part.part}, {'name' if part.part == GPU else 'kind'}: {part.kind}, price: ...}}"


def total(bill: Sequence[BillLine]) -> float:
    """Add up a bill. The sum is rounded, so that machines of the same parts cost the very same."""
    return float(f"{math.fsum(line.count * line.price for line in bill):.12g}")


_400G = 50e9
ASSUMED = Prices(
    "relative units (assumed)",
    (
        Price(GPU, 100),
        Price(NIC, 5, "network", _400G),
        Price(SWITCH_PORT, 2.5, "network", _400G),
        Price(LINK, 3, "network", _400G),
        *(Price(SWITCH_PORT, 0.25, kind, _400G) for kind in ("peer", "pcie")),
        *(Price(LINK, 0.25, kind, _400G) for kind in ("peer", "pcie")),
    ),
)
"""No figure here has a source. Any GPU is 100, and the other parts cost in proportion to their rate."""


def load_prices(given: PricesLike | None) -> Prices:
    """Read a price file, or a mapping with the same content. docs/search.md has the format."""
    if given is None:
        return ASSUMED
    if isinstance(given, Mapping):
        with located("prices"):
            return _read({"format": "eidola-prices/1", **given}, "prices")
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"prices is a price file, or a mapping with its content, not {quoted(given)}")
    with located(os.fspath(given)):
        return _read(read_document(given), os.fspath(given))


def _read(document: Any, source: str) -> Prices:
    check_format(document, "prices")
    fields = fields_of(document, ("format", "currency", "source", "prices"), ["currency", "prices"])
    currency = text(fields["currency"], "currency")
    entries: dict[tuple[object, ...], Price] = {}
    for number, entry in enumerate(as_list(fields["prices"], "prices"), start=1):
        with located(place(f"price {number}", entry)):
            price = _price(as_mapping(entry, "a price"), currency)
            if entries.setdefault((price.part, price.kind, price.rate), price) is not price:
                raise InputError(f"this {price.part} has a price already")
    if not entries:
        raise InputError("prices is empty")
    return Prices(currency, tuple(entries.values()), source)


def _price(entry: Mapping[str, Any], currency: str) -> Price:
    fields = fields_of(entry, ("part", "name", "kind", "rate", "price", "source"), ["part", "price"])
    part = choice(fields["part"], "part", PARTS)
    for key in ("kind", "rate") if part == GPU else ("name",):
        if key in fields:
            raise InputError(f"a {part} has no {key}. A gpu has a name, and the other parts a kind and a rate")
    kind = None
    if "name" in fields:
        kind = _gpu_name(text(fields["name"], "name"))
    elif "kind" in fields:
        kind = choice(fields["kind"], "kind", ["network"] if part == NIC else LINK_KINDS)
    rate = units.bandwidth(fields["rate"], "rate") if "rate" in fields else None
    return Price(part, _amount(fields["price"], currency), kind, rate)


def _gpu_name(name: str) -> str:
    """Spell a GPU's name as the catalog does. An unknown one may be an accelerator of the user's own."""
    try:
        return load_accelerator(name).name
    except InputError:
        return name


def _amount(given: Any, currency: str) -> float:
    """Read a number, which may have the file's own currency before or after it."""
    if isinstance(given, str):
        given = given.removeprefix(currency).removesuffix(currency).strip()
        if given.endswith("%"):
            raise InputError(f"price is an amount of {currency}, not {quoted(given)}")
    return units.number(given, "price")
