"""What each colour means. It means the same in every picture and on every page."""

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness, and a brown.
_BLUE, _ORANGE, _GREEN, _VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
_PINK, _SKY, _YELLOW, _BROWN = "#cc79a7", "#56b4e9", "#f0e442", "#85552b"
_PALE_GREEN = "#8fd4c1"
INK, GREY, PALE = "#1a1a1a", "#777777", "#d9d9d9"
ON_LIGHT, ON_DARK = "#111111", "#fefefe"
"""For text on a coloured area. Unlike ink and paper, they stay as they are on a dark page."""

TERM_COLOURS = {
    **{"launch": _PINK, "compute": _BLUE, "memory": _SKY, "latency": _YELLOW},
    **{"bandwidth": _GREEN, "contention": _VERMILION, "sync": _BROWN, "idle": PALE},
}
USE_COLOURS = {"computing": _BLUE, "communicating": _GREEN, "waiting": _ORANGE, "launching": _PINK, "idle": PALE}
PALETTE = ("#7262d6", "#cf3a55", "#3bb8c0", "#a3ad2e", "#a8329c", "#5f7485", "#c2a36b")
"""For series, such as policies or links. None is a term's or a use's. Pair it with markers or dashes."""

_USE_OF_OP = {
    **{"compute": "computing", "wait": "waiting"},
    **dict.fromkeys(["collective", "write", "read", "atomic", "fence", "receive"], "communicating"),
    **{"kernel": "launching", "launch": "launching", "idle": "idle"},
}
"""A timeline draws a wait as `wait` until its flag has been sent, and as `receive` from then on."""
_OP_NAMES = {"kernel": "launch", "write": "sending", "receive": "receiving", "read": "remote load"}


def op_colour(op: str) -> str:
    if op == "receive":  # a tint, so that the rest of a wait stands out from the writes around it
        return _PALE_GREEN
    return USE_COLOURS[_USE_OF_OP[op]] if op in _USE_OF_OP else GREY


def text_colour(op: str) -> str:
    """The colour of a name on a bar of this kind."""
    return ON_DARK if op == "compute" else ON_LIGHT


def op_name(op: str) -> str:
    return _OP_NAMES.get(op, op)


def legend_of(ops: set[str]) -> dict[str, str]:
    """The legend for these kinds of phase: each colour once, under the names of all that have it."""
    names: dict[str, list[str]] = {}
    for op in in_legend_order(ops):
        names.setdefault(op_colour(op), []).append(op_name(op))
    return {", ".join(dict.fromkeys(each)): colour for colour, each in names.items()}


def in_legend_order(ops: set[str]) -> list[str]:
    return [op for op in _USE_OF_OP if op in ops] + sorted(ops - _USE_OF_OP.keys())
