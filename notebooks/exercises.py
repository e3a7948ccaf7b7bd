"""Checks the answers to the notebooks' exercises, and knows where their sample files are."""

import math
import re
from contextlib import suppress
from numbers import Real

import numpy as np

from eidola_lite import units
from eidola_lite.errors import EidolaError, InputError, listed, squash
from eidola_lite.files.disk import bundled

SAMPLES = bundled("traces")["synthetic_ddp"].parent
"""The folder of sample traces and logs, wherever the package is installed."""

_NUMBER = re.compile(r"([-−]?(?:\d+(?:[.,_' ]\d+)*|\.\d+)(?:[eE][-+]?\d+)?)(?: ?/ ?(\d+))?")
_NUMERALS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_FACTORS = {"%": 0.01, "percent": 0.01, "k": 1e3, "thousand": 1e3, "million": 1e6}
_READERS = {"time": units.seconds, "size": units.size, "rate": units.bandwidth}


def check(answer, expected, hint, within=0.001, unit=None, among=()):
    """Print whether an answer is right, and a hint if it is not.

    Args:
        answer: The student's. `...` stands for none yet. Text may have words around its number or its name, as in
            "GPU 3", "about 16 us" or "the ring algorithm".
        expected: A number, a name, or a function of the answer. That gives True if the answer is right, and
            otherwise False or a sentence on what is wrong, which takes the place of the hint.
        hint: What to say to a wrong answer.
        within: The share by which a number may be missed.
        unit: The one that the exercise names, such as "us", "MB", "GB/s" or "%". The answer may have another of
            its kind. A bare number is in this one, or in seconds, bytes or shares as the simulator gives them.
        among: For a name, all that could be meant. The answer must name only one of them.

    Example:
        >>> check("0.32TB/s", 320, "Count the bytes.", unit="GB/s")
        Right.
    """
    if answer is ...:
        print('Not answered yet: put a number, or text such as "16 us", in place of the three dots. Run both cells.')
        return
    try:
        meant = _number(answer, unit, expected) if unit or isinstance(expected, Real) else answer
        verdict = _verdict(meant, expected, within, among)
    except EidolaError as error:
        print(f"Not yet: {str(error).rstrip('.')}. {hint}")
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:  # from the function
        print(f"Not yet: {answer!r} cannot be the answer ({error}). {hint}")
    else:
        print("Right." if verdict is True else f"Not yet. {verdict or hint}")


def _verdict(answer, expected, within, among):
    if callable(expected):
        verdict = expected(answer)
        return verdict if isinstance(verdict, str) else bool(verdict)
    if isinstance(expected, Real):
        return math.isclose(answer, expected, rel_tol=within)
    if not isinstance(answer, str):
        raise InputError("give a name, in quotes")
    named = [name for name in {expected, *among} if _is_named(name, answer)]
    if len(named) > 1:
        raise InputError(f"that names {listed(sorted(named))}. Give one of them")
    return named == [expected]


def _is_named(name, text):
    words = re.findall(r"[^\W_]+", text.lower())
    return squash(name) in words or set(name.lower().split("_")) <= set(words)


def _number(answer, unit, expected):
    """Give the answer in the exercise's unit."""
    if getattr(answer, "size", None) == 1:  # what a selection from a table gives
        answer = np.asarray(answer).item()
    if isinstance(answer, str):
        number, word = _number_in(answer)
    elif isinstance(answer, Real) and not isinstance(answer, bool):
        number, word = answer, ""
    else:
        raise InputError(f"give a number{f', in {unit}' if unit else ''}, not a {type(answer).__name__}")

    (wanted, scale), (given, factor) = _unit(unit or ""), _unit(word)
    if given and given != wanted:
        raise InputError(f"that is a {given}, and the exercise asks for a {wanted or 'plain number'}")
    # A bare number that is off by about the unit itself is in seconds, bytes or shares.
    is_basic = not word and isinstance(expected, Real) and 0.5 * expected < number / scale < 2 * expected
    if given or factor < 1 or is_basic:
        return number * factor / scale
    if word and wanted:
        raise InputError(f"{word} is no unit of {wanted} that we know. Write it as {number:g} {unit}")
    return number * factor


def _number_in(text):
    """Find the one number in a text, and the word after it. Of a calculation, only the result counts."""
    text = text.rpartition("=")[2].replace("per cent", "percent").replace(" per second", "/s")
    text = re.sub(rf"(?i)\b({'|'.join(_NUMERALS)})\b", lambda word: str(_NUMERALS.index(word[0].lower())), text)
    found = list(_NUMBER.finditer(text))
    if len(found) != 1:
        raise InputError(f"give one number, and this has {len(found) or 'none'}")
    [match] = found
    digits = re.sub(r"^([1-9]\d{0,2}),(\d{3})$", r"\1\2", match[1])  # 1,280 is over a thousand, as in the notebooks
    number = units.number(digits, "the answer") / int(match[2] or 1)
    return number, re.match(r"\s*([\w%]*(?: ?/ ?\w+)?)", text[match.end() :])[1]


def _unit(word):
    """Say whether a word is a unit of time, size or rate, and what it multiplies by. A word such as "reads" is none."""
    for kind, read in _READERS.items() if word else ():
        with suppress(InputError):
            return kind, read(f"1 {word}")
    return None, _FACTORS.get(word.lower(), 1)
