"""What a collective or a write asks of the links."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from eidola_lite.units import Floats, Ints


class Claims(NamedTuple):
    """Each time that one of its groups or senders is at work, that user needs some links for so long."""

    user: Ints
    link: Ints
    time: Floats
    peak: Floats
    """The most of the link that it takes at once."""
    flows: Floats
    """A full link is shared evenly among flows, so whoever has few of them loses most."""

    def only(self, chosen: np.ndarray) -> Claims:
        return Claims(*(column[chosen] for column in self))
