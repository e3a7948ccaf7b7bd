"""The colours and names of terms and phases, for pictures and pages alike."""

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PURPLE, SKY, YELLOW = "#cc79a7", "#56b4e9", "#f0e442"
INK, GREY, PALE = "#1a1a1a", "#777777", "#d9d9d9"

PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, INK, YELLOW)
"""For series that have no colour of their own. Pair it with markers, so that colour never tells alone."""
TERM_COLOURS = {
    **{"launch": PURPLE, "compute": BLUE, "memory": SKY, "latency": YELLOW},
    **{"bandwidth": GREEN, "contention": VERMILION, "sync": ORANGE, "idle": PALE},
}
USE_COLOURS = {"computing": BLUE, "communicating": GREEN, "waiting": ORANGE, "launching": SKY, "idle": PALE}
_OP_COLOURS = {
    **{"compute": BLUE, "wait": ORANGE, "write": GREEN, "read": VERMILION, "collective": PURPLE},
    **{"kernel": SKY, "launch": SKY, "fence": YELLOW, "idle": PALE},
}
_OP_NAMES = {"kernel": "launch", "write": "sending", "read": "remote load"}


def op_colour(op: str) -> str:
    return _OP_COLOURS.get(op, GREY)


def op_name(op: str) -> str:
    return _OP_NAMES.get(op, op)


def legend_of(ops: set[str]) -> dict[str, str]:
    """The legend for these kinds of phase: each name once, with its colour."""
    return {op_name(op): op_colour(op) for op in in_legend_order(ops)}


def in_legend_order(ops: set[str]) -> list[str]:
    return [op for op in _OP_COLOURS if op in ops] + sorted(ops - _OP_COLOURS.keys())
