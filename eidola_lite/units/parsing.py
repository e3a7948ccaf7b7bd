"""Quantities as people type them. Numbers are SI, and text carries its unit.

>>> seconds("1.5us"), bandwidth("400Gb/s"), size("64MiB")
(1.5e-06, 50000000000.0, 67108864)
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

from eidola_lite.errors import InputError, quoted
from eidola_lite.units.numbers import NEVER

Quantity = float | str

LONGEST_S = 1e6

_NUMBER = re.compile(r"([+-]?(?:\d[\d,._ ']*|[.,]\d+)(?:[eE][+-]?\d{1,3})?)\s*(\D.*)?")
_TIME_EXPONENTS = {"ps": -12, "ns": -9, "us": -6, "ms": -3, "s": 0}
_TIME_WORDS = {"pico": "p", "nano": "n", "micro": "u", "milli": "m", "µ": "u", "μ": "u"}
_PREFIXES = {"": 1} | {
    letter + binary: base**power
    for power, letter in enumerate("kmgtpe", start=1)
    for binary, base in (("", 1000), ("i", 1024))
}


def seconds(value: Quantity, name: str = "time") -> float:
    """A time of zero or more. As text, anything but 0 needs a unit."""
    if type(value) is float and 0 <= value <= LONGEST_S:
        return value
    return _seconds_in_text(value, name) if type(value) is str else _seconds(value, name)


def _seconds(value: Quantity, name: str) -> float:
    time_s = _quantity(value, name, _time_factor, "10us", needs_unit=True)
    if time_s > LONGEST_S:
        raise InputError(f"{name} is {quoted(value)}, and the limit is {LONGEST_S:g} s")
    return time_s


def bandwidth(value: Quantity, name: str = "bandwidth") -> float:
    """Bytes per second, above zero."""
    rate = _quantity(value, name, _bandwidth_factor, "450GB/s", needs_unit=True)
    if rate == 0:
        raise InputError(f"{name} must be above zero, not {quoted(value)}")
    if not 1e-3 <= rate <= 1e30:
        raise InputError(f"{name} is {quoted(value)}, outside the limits of 1e-3 to 1e30 B/s")
    return rate


def size(value: Quantity, name: str = "bytes") -> float:
    """Bytes, zero or more: an int where whole. A collective's share of a buffer may be fractional."""
    if type(value) is int and 0 <= value < NEVER:
        return value
    return _size_in_text(value, name) if type(value) is str else _size(value, name)


def _size(value: Quantity, name: str) -> float:
    amount = _quantity(value, name, _size_factor, "64MiB", whole=True)
    if amount >= NEVER:
        raise InputError(f"{name} is {quoted(value)}, and the limit is 4 EiB")
    return int(amount) if amount.is_integer() else amount


# A program gives the same few texts over and over.
_seconds_in_text, _size_in_text = lru_cache(4096)(_seconds), lru_cache(4096)(_size)


def flops(value: Quantity, name: str = "flops") -> float:
    """FLOPs, or FLOP/s: `2e12`, `"2TFLOP"` or `"989 TFLOP/s"`."""
    if type(value) is float and 0 <= value < math.inf:
        return value
    return _quantity(value, name, _flop_factor, "2TFLOP", whole=True)


def frequency(value: Quantity, name: str = "clock") -> float:
    """Hertz: `1.7e9` or `"1700MHz"`."""
    hertz = _quantity(value, name, _frequency_factor, "1.7GHz")
    if not 1e3 <= hertz <= 1e15:
        raise InputError(f"{name} must be a frequency such as 1.7GHz, not {quoted(value)}")
    return hertz


def number(value: Quantity, name: str) -> float:
    """A plain number of zero or more, which text may give as a percentage."""
    return _quantity(value, name, lambda unit: Decimal("0.01") if unit == "%" else None, "0.5")


def positive(value: Quantity, name: str) -> float:
    """A plain number above zero."""
    amount = number(value, name)
    if amount == 0:
        raise InputError(f"{name} must be above zero, not {quoted(value)}")
    return amount


def share(value: Quantity, name: str) -> float:
    """A number above 0 and at most 1."""
    amount = positive(value, name)
    if not 1e-9 <= amount <= 1:
        raise InputError(f"{name} must be above 0 and at most 1, not {amount:g}")
    return amount


def whole(value: Quantity, name: str, least: int = 0, most: int = NEVER) -> int:
    """A whole number from `least` to `most`."""
    if type(value) is not int:
        amount = _quantity(value, name, lambda unit: None, "8", whole=True)
        if not amount.is_integer():
            raise InputError(f"{name} must be a whole number, not {quoted(value)}")
        value = int(value) if isinstance(value, str) and value.isdecimal() else int(amount)
    if not least <= value <= most:
        bound = f"at least {least}" if value < least else f"at most {most:,}"
        raise InputError(f"{name} must be {bound}, not {value}")
    return value


def _quantity(
    value: Any,
    name: str,
    factor_of: Callable[[str], Decimal | None],
    example: str,
    *,
    needs_unit: bool = False,
    whole: bool = False,
) -> float:
    if isinstance(value, str):
        digits, unit = _split(value, name, example, whole)
        factor = factor_of(unit) if unit else Decimal(1)
        if factor is None:
            raise InputError(f"{name} {quoted(value)} has an unknown or ambiguous unit: write it as {example}")
        if needs_unit and not unit and digits > 0:
            raise InputError(f"{name} {quoted(value)} needs a unit, as in {example}")
        amount = float(digits * factor)
    elif isinstance(value, float | Real) and not isinstance(value, bool):
        amount = math.inf if isinstance(value, int) and abs(value) > 1e300 else float(value)
    else:
        raise InputError(f"{name} must be a value such as {example}, not {quoted(value)}")
    if not math.isfinite(amount):
        raise InputError(f"{name} must be a finite number, not {quoted(value)}")
    if amount < 0:
        raise InputError(f"{name} cannot be negative: {quoted(value)}")
    return amount


@lru_cache(maxsize=4096)
def _split(text: str, name: str, example: str, whole: bool) -> tuple[Decimal, str]:
    """Cut text into its number and its unit, reading commas as people type them."""
    match = _NUMBER.fullmatch(" ".join(text.replace("−", "-").split())) if len(text) < 100 else None
    if match:
        digits, unit = re.sub(r"[_ ']", "", match[1]), match[2] or ""
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", digits) and (unit or not whole):
            raise InputError(
                f"{name} {quoted(text)} is ambiguous: write {digits.replace(',', '')} or {digits.replace(',', '.')}"
            )
        if re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", digits):
            digits = digits.replace(",", "")
        elif re.fullmatch(r"[+-]?[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})", digits):
            digits = digits.replace(".", "")
        digits = digits.replace(",", ".")
        if digits.count(".") <= 1:
            return Decimal(digits), unit
    raise InputError(f"{name} must be a value such as {example}, not {quoted(text)}")


def _time_factor(unit: str) -> Decimal | None:
    unit = re.sub(r"sec(ond)?s?$", "s", unit.lower())
    for word, letter in _TIME_WORDS.items():
        unit = unit.replace(word, letter)
    return Decimal(10) ** _TIME_EXPONENTS[unit] if unit in _TIME_EXPONENTS else None


def _size_factor(unit: str) -> Decimal | None:
    match = re.fullmatch(r"(\w{0,2}?)(?:b|bytes?)", unit.lower())
    means_bits = re.fullmatch(r"[KMGTP]i?b", unit)
    return Decimal(_PREFIXES[match[1]]) if match and match[1] in _PREFIXES and not means_bits else None


def _bandwidth_factor(unit: str) -> Decimal | None:
    match = re.fullmatch(r"(\w{0,2}?)(b|bits?|bytes?) ?(?:/ ?s(?:ec)?|ps)", unit, re.IGNORECASE)
    if not match or match[1].lower() not in _PREFIXES:
        return None
    if match[2] == "b" and match[1].islower() and match[1] != "k":
        return None  # 'gb/s' has lost the case that tells bytes from bits
    bits = match[2] == "b" or match[2].lower().startswith("bit")
    return Decimal(_PREFIXES[match[1].lower()]) / (8 if bits else 1)


def _flop_factor(unit: str) -> Decimal | None:
    match = re.fullmatch(r"([kmgtpe]?)flops?(/s)?", unit.lower())
    return Decimal(_PREFIXES[match[1]]) if match else None


def _frequency_factor(unit: str) -> Decimal | None:
    match = re.fullmatch(r"([kmgt]?)hz", unit.lower())
    return Decimal(_PREFIXES[match[1]]) if match else None
