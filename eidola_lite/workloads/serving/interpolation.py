"""A costly function of a number of tokens, taken at few of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

_FIRST_RATIO = 4


def interpolated(function: Callable[[int], float], tolerance: float) -> Callable[[int], float]:
    """Return the function, with straight lines between those of its values that are needed to keep the tolerance.

    An interval starts at a power of 4 and ends at the next. The function is taken at its ends and its middle. If the
    middle is further than `tolerance` from the straight line, the half that is asked about is checked in the same way.
    So an answer never depends on which others were asked for before.

    >>> square = interpolated(lambda tokens: tokens**2, tolerance=0.01)
    >>> abs(square(1000) / 1e6 - 1) < 0.01
    True
    """
    exact = cache(function)

    def between(low: int, high: int, tokens: int) -> float:
        return exact(low) + (exact(high) - exact(low)) * (tokens - low) / (high - low)

    @cache
    def value(tokens: int) -> float:
        low = 1
        while low * _FIRST_RATIO <= tokens:
            low *= _FIRST_RATIO
        high = low * _FIRST_RATIO
        while low < tokens and high - low > _FIRST_RATIO:
            middle = (low + high) // 2
            is_straight = abs(between(low, high, middle) - exact(middle)) <= tolerance * exact(middle)
            low, high = (low, middle) if tokens < middle else (middle, high)
            if is_straight:
                return between(low, high, tokens)
        return exact(tokens)

    return value
