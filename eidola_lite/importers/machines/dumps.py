"""The matrices that `nvidia-smi topo -m`, `rocm-smi --showtopo` and `amd-smi topology` print."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict

from eidola_lite.errors import InputError, quoted
from eidola_lite.importers.machines.server import OTHER_SOCKET, SAME_BRIDGE, SAME_SOCKET, SAME_SWITCH, Nic, Pair, Server

Lines = list[list[str]]
"""The lines of a dump, in upper case and split into words."""
Matrix = dict[Pair, str]

# A paste may lose the escape character and keep the rest of the code.
_ANSI = re.compile(r"(?:\x1b|\^\[|\\x1b|\\033|\\e)?\[\d{1,2}(?:;\d+)*m")
_GPU = re.compile(r"GPU(\d{1,4})")
_DISTANCES = {
    **{"PIX": SAME_SWITCH, "PXB": SAME_SWITCH, "PHB": SAME_BRIDGE},
    **{"NODE": SAME_SOCKET, "SYS": OTHER_SOCKET, "SOC": OTHER_SOCKET},
}
_NVIDIA_CELL = re.compile("|".join([r"NV[1-9]\d?", *_DISTANCES]))
_BUS_ID = re.compile(r"[0-9A-F]{4}:[0-9A-F]{2}:[0-9A-F]{2}\.[0-9A-F]")
_AMD_TITLE = re.compile(r"\b(ACCESS|WEIGHT|HOPS|TYPE|BW) (?:BETWEEN TWO GPUS|TABLE)|^=+ ?(BANDWIDTH) ?=")
_AMD_CELLS = {
    "TYPE": "XGMI|PCIE",
    "WEIGHT": r"\d{1,9}|N/A",
    "HOPS": r"\d{1,9}|N/A",
    "BW": r"\d{1,9}-\d{1,9}|N/A",
    "ACCESS": "ENABLED|DISABLED|N/A",
}
_ONE_XGMI_WEIGHT = 15


def read_dump(content: str) -> Server:
    """The server that a dump of either maker describes. Prompts, legends and colours around it do no harm."""
    lines = [line.replace("|", " ").split() for line in _ANSI.sub("", content).upper().splitlines()]
    text = "\n".join(map(" ".join, lines))
    is_amd = re.search(r"(?m)^=+ ?(ROCM SYSTEM|.{0,20} BETWEEN TWO GPUS)|^(LINK TYPE|ACCESS|WEIGHT) TABLE", text)
    return _amd(_numbered(lines), text) if is_amd else _nvidia(lines)


def _nvidia(lines: Lines) -> Server:
    # `topo -p2p` prints a table of the same shape, with other cells.
    rows = ((number, line) for number, line in enumerate(lines) if line[1:2] == ["X"] and _GPU.fullmatch(line[0]))
    firsts = [number for number, line in rows if all(map(_NVIDIA_CELL.fullmatch, line[2:3]))]
    headers = [number for number, line in enumerate(lines) if _is_header(line) and firsts and number < firsts[0]]
    gpus, cells, rests = _matrix(lines, max(headers, default=0), _NVIDIA_CELL, "X")
    links = {pair: int(cell[2:]) for pair, cell in cells.items() if cell.startswith("NV")}
    distances = {pair: _DISTANCES.get(cell, SAME_SOCKET) for pair, cell in cells.items()}
    server = Server(gpus, peer_links=links, distances=distances, nics=_nics(gpus, rests), doubts=_several(len(firsts)))
    # The third column after the NICs is the GPU's own NUMA node. It has one only if its memory is the CPU's too.
    server.has_grace = "".join(rests[0][len(server.nics) + 2 :]).isdecimal()
    return server


def _is_header(line: list[str]) -> bool:
    return len(line) > 1 and all(map(_GPU.fullmatch, line[:2]))


def _nics(gpus: list[int], rests: Lines) -> list[Nic]:
    """A NIC's column follows the GPUs', whatever its name. The affinities after them are numbers."""
    rows = [list(itertools.takewhile(_DISTANCES.__contains__, rest)) for rest in rests]
    for gpu, row in zip(gpus, rows):
        if len(row) != len(rows[0]):
            raise InputError(f"the row of GPU{gpu} has {len(row)} NICs, and the first {len(rows[0])}. Is it cut off?")
    nearest = (min(zip(map(_DISTANCES.__getitem__, column), gpus)) for column in zip(*rows))
    return [Nic(gpu, distance) for distance, gpu in nearest]


def _several(dumps: int) -> list[str]:
    count = "two" if dumps == 2 else str(dumps)
    return [f"holds {count} dumps, and only the first is read. Keep each in a file of its own"] if dumps > 1 else []


def _numbered(lines: Lines) -> Lines:
    """amd-smi names GPUs by their bus ids, in the order of their numbers."""
    ids = dict.fromkeys(word for line in lines for word in line if _BUS_ID.fullmatch(word))
    names = {bus_id: f"GPU{number}" for number, bus_id in enumerate(ids)}
    return [[names.get(word, word) for word in line] for line in lines]


def _amd(lines: Lines, text: str) -> Server:
    titles = defaultdict(list)
    for number, line in enumerate(lines):
        if found := _AMD_TITLE.search(" ".join(line)):
            titles[found[1] or "BW"].append(number)
    if "TYPE" not in titles:
        raise InputError("the dump has no table of link types. Is it cut off?")
    tables: dict[str, Matrix] = defaultdict(dict)
    for title, cell in _AMD_CELLS.items():
        if title in titles:
            gpus, tables[title], _ = _matrix(lines, titles[title][0], re.compile(cell), f"0|SELF|N/A|ENABLED|{cell}")
            if title == "TYPE":
                server = Server(gpus, is_amd=True, doubts=_several(len(titles["TYPE"])))
    for pair, kind in tables["TYPE"].items():
        # Hops are 1 throughout an xGMI hive. The weight shows whether the path has several links.
        is_far = _number(tables["HOPS"], pair) > 1 or _number(tables["WEIGHT"], pair) >= 2 * _ONE_XGMI_WEIGHT
        if kind == "XGMI" and not is_far:
            server.peer_links[pair] = _parallel_links(tables["BW"].get(pair, "N/A"))
    if "DISABLED" in tables["ACCESS"].values():
        server.doubts.append("shows GPUs that cannot access each other. Their traffic is simulated as if they could")
    server.distances = dict.fromkeys(_same_socket(server.gpus, tables, text), SAME_SOCKET)
    return server


def _number(table: Matrix, pair: Pair) -> int:
    return int(table[pair]) if table.get(pair, "N/A") != "N/A" else 0


def _parallel_links(cell: str) -> int:
    """A cell such as 50000-200000 gives the rate of one link and that of all."""
    one, every = map(int, cell.split("-")) if "-" in cell else (0, 0)
    return max(round(every / one), 1) if one else 1


def _same_socket(gpus: list[int], tables: dict[str, Matrix], text: str) -> list[Pair]:
    socket = {int(gpu): node for gpu, node in re.findall(r"GPU\[(\d{1,4})\].{0,20}NUMA NODE: (-?\d+)", text)}
    if socket and socket.keys() < set(gpus) and "PCIE" in tables["TYPE"].values():
        raise InputError(f"the list of NUMA nodes lacks GPU{min(set(gpus) - socket.keys())}. Is the dump cut off?")
    if socket:
        return [(a, b) for a, b in tables["TYPE"] if socket.get(a) == socket.get(b)]
    return [pair for pair in tables["TYPE"] if _number(tables["HOPS"], pair) <= 2]  # up to the socket, and down


def _matrix(lines: Lines, first: int, valid: re.Pattern[str], diagonal: str) -> tuple[list[int], Matrix, Lines]:
    """The table that begins at or after line `first`: its GPUs, their cells, and the rest of each one's row."""
    starts = ((number, line, _GPU.fullmatch(line[0])) for number, line in enumerate(lines[first:], first) if line)
    named = ((number, line, int(name[1])) for number, line, name in starts if name)
    number, header, _ = next(named, (len(lines) - 1, [], 0))
    gpus = [int(word[3:]) for word in itertools.takewhile(_GPU.fullmatch, header)]
    if not gpus or any(re.fullmatch(diagonal, word) for word in header[len(gpus) :][:1]):
        raise InputError(f"line {number + 1}: the table has no header that names the GPUs. Is the dump cut off?")
    if len(set(gpus)) < len(gpus):
        raise InputError(f"line {number + 1}: the header names a GPU twice")
    cells: Matrix = {}
    rests = []
    for gpu in gpus:
        number, row, found = next(named, (len(lines) - 1, [], None))
        if found != gpu or len(row) <= len(gpus):
            lack = f"has {len(row) - 1} of its {len(gpus)} cells" if found == gpu else "is missing"
            raise InputError(f"line {number + 1}: the row of GPU{gpu} {lack}. Is the dump cut off?")
        for other, cell in zip(gpus, row[1:]):
            pair, where = (min(gpu, other), max(gpu, other)), f"line {number + 1}: GPU{gpu} to GPU{other} is"
            if not re.fullmatch(diagonal if other == gpu else valid, cell):
                raise InputError(f"{where} {quoted(cell)}, which cannot stand there. Is the dump cut off, or edited?")
            if cells.setdefault(pair, cell) != cell:
                raise InputError(f"{where} {quoted(cell)}, but the way back is {quoted(cells[pair])}. Is it cut off?")
        rests.append(row[1 + len(gpus) :])
    return gpus, {(a, b): cell for (a, b), cell in cells.items() if a != b}, rests
