"""The one table of the file formats that we recognize: those that we read, and those that we can only advise on.

A file is known by how it starts, and its name matters only where the content has no mark. The first row that fits
wins, so the rows go from the most particular to the most general.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from eidola_lite.errors import InputError
from eidola_lite.files.disk import as_text, read_bytes
from eidola_lite.files.sheets import header_lines

HEAD_BYTES = 2**16
WORKLOAD, MACHINE, LOG = "workload", "machine", "log"
"""The uses to which a file can be put."""
_ADVICE = {
    WORKLOAD: "Give it as the workload",
    MACHINE: "Give it as the topology",
    LOG: "Give it to `calibrate`, or to `bench` as --log",
}
EIDOLON_COLUMNS = {
    "time": re.compile(
        r"(?=.)(?:(?:time|timestamp|at|issued|wakeup(?:time)?)(?:in)?|(?=(?:clock)?cycle))"
        r"(|[pnum]?s|(?:pico|nano|micro|milli)?sec(?:ond)?s?|(?:clock)?cycles?)"
    ),
    "src": re.compile(r"(?:src|source|from)(?:gpu)?"),
    "dst": re.compile(r"(?:dst|dest|destination|to|target)(?:gpu)?"),
    "bytes": re.compile(r"(?:bytes|size)(?:in)?(|b|bytes|[kmg]i?b)"),
    "flag": re.compile("flag"),
    "address": re.compile(r"(?:flag)?addr(?:ess)?"),
    **{title: re.compile(title) for title in ("stream", "add", "set", "multicast")},
    "channel_efficiency": re.compile("channelefficiency"),
    "channel_bytes_per_s": re.compile("channelbytespers"),
    "channel_latency": re.compile(r"channellatency(?:in)?(|[pnum]?s)"),
}
"""The titles that each column of an eidolon CSV may have. The group in a pattern is the column's unit."""
_START = "beginns|starttimestamp|start([num]?s(ec)?)?"
_END = "endns|endtimestamp|duration([num]?s(ec)?)?"
_ON_A_GPU = "(gpu|agent|stream|queue)id|device|strm"


class ForeignFile(InputError):
    """A whole file that is of no use where it was given. In a folder it is passed over, unlike a damaged one."""


class Head:
    """The name and the first bytes of a file, in the forms that the table looks at."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name.removesuffix(".gz")
        self.raw = content[:HEAD_BYTES].decode("latin-1")
        self.text = as_text(content[:HEAD_BYTES], "replace")

    @cached_property
    def headers(self) -> list[list[str]]:
        """The columns of each line that could be the header of a table."""
        return [columns for _, _, columns in header_lines(self.text)]


Test = Callable[[Head], object]


class Format(NamedTuple):
    """A row of the table."""

    title: str
    """What messages call such a file, after 'this is'."""
    fits: Test
    uses: tuple[str, ...] = ()
    advice: str = ""
    """What to do with the file, if that is not simply to give it for its use."""


def _bytes(pattern: str) -> Test:
    return lambda head: re.match(pattern, head.raw, re.DOTALL)


def _text(pattern: str) -> Test:
    return lambda head: re.search(pattern, head.text, re.DOTALL | re.MULTILINE)


def _json(pattern: str) -> Test:
    return _text(rf"\A\s*(?:[{{\[]|/[/*]).*?{pattern}")


def _ours(kind: str) -> Test:
    return _text(rf"""(?i)\bformat["']?\s*:\s*["']?\s*eidola-{kind}/""")


def _has(columns: list[str], *titles: str | re.Pattern[str]) -> bool:
    return all(any(re.fullmatch(title, column) for column in columns) for title in titles)


def _table(*titles: str, without: str = "(?!)") -> Test:
    return lambda head: any(_has(columns, *titles) and not _has(columns, without) for columns in head.headers)


def is_kernel_header(columns: list[str]) -> bool:
    """Whether the columns hold a kernel's name and its start. One may be missing, so that an error can name it."""
    if _has(columns, "(kernel)?name"):
        return _has(columns, _START) or _has(columns, _END, _ON_A_GPU)
    return _has(columns, _START, _END) and not is_eidolon_header(columns)


def is_eidolon_header(columns: list[str]) -> bool:
    """Whether two of the three needed columns are there. That is enough, so that an error can name the third."""
    return sum(_has(columns, EIDOLON_COLUMNS[role]) for role in ("time", "src", "dst")) >= 2


def _is_chakra(head: Head) -> object:
    """A Chakra trace has no mark. It is binary, and opens with a record's length and the tag of its first field."""
    is_binary = re.search(r"[\x00-\x08\x0e-\x19]", head.text[:2000]) or head.raw.startswith("\0")
    opens_as_one = re.match(r"[\x80-\xff]{0,4}[\x00-\x7f][\x08\x0a\x12]", head.raw)
    return is_binary and (head.name.endswith((".et", ".eg")) or opens_as_one)


_STUDIES = ("sweep", "limit", "search")
_JAX = "a profile of JAX or TensorFlow (xplane), which we don't read"
_USE_NSYS = "Record the run with `nsys profile --trace=cuda,nvtx`, and load what `nsys export -t sqlite` makes"
_USE_CSV = "With rocprofv3, record with `--kernel-trace -f csv`"
_USE_KERNELS = "Load Nsight's cuda_gpu_trace report, or rocprof's kernel trace"
_MSCCL_PLAN = (
    r"\A\s*<(?:[?!][^<]*<)*algo\b|"
    r'\A\s*\{(?=.*?"(?:protocol|inplace|msccl_type)")(?=.*?"(?:thread_?blocks|msccl_type|collective)")'
)

FORMATS = {
    # Binary files.
    "result": Format("a saved result", _bytes(r"PK\x03\x04.{26}result\.json"), advice="Open it with load_result"),
    "zip": Format("a zip archive", _bytes(r"PK\x03\x04"), advice="Unpack it first"),
    "tar": Format("a tar archive", _bytes(".{257}ustar"), advice="Unpack it first"),
    "nsight report": Format(
        "an Nsight report",
        _bytes("NVIDIA Tegra Profiler"),
        advice="Load what `nsys export -t sqlite --include-blobs=true` makes of it",
    ),
    "nsight": Format("an SQLite export", _bytes("SQLite format"), (WORKLOAD,)),
    "xplane": Format(_JAX, _bytes(r"\n.{1,16}\x12.(?:/device:|/host:|Task Environment)"), advice=_USE_NSYS),
    "named xplane": Format(_JAX, lambda head: head.name.endswith(".xplane.pb"), advice=_USE_NSYS),
    "perfetto": Format("a Perfetto trace", lambda head: head.name.endswith(".pftrace"), advice=_USE_CSV),
    "chakra": Format("a Chakra trace", _is_chakra, (WORKLOAD,)),
    # Our own files, which may say anything in their names and comments.
    "profile": Format("a profile", _ours("profile"), (WORKLOAD,)),
    "topology": Format("an eidola-topology file", _ours("topology"), (MACHINE,)),
    "annotations": Format("a file of annotations", _ours("annotations"), advice="Give it as TRACE:annotations=FILE"),
    "accelerator": Format("an accelerator", _ours("accelerator"), advice="Give it as TOPOLOGY:accelerator=FILE"),
    "prices": Format("a price file", _ours("prices"), advice="Give it to `search` as --prices"),
    **{kind: Format(f"a saved {kind}", _ours(kind), advice="Open it with load_sweep") for kind in _STUDIES},
    "output": Format("the output of a simulation", _ours("[a-z-]+"), advice="Load the files that it was made from"),
    # Other tools' JSON.
    "jax": Format(_JAX, _json(r'"args"\s*:\s*\{\s*"name"\s*:\s*"/device:'), advice=_USE_NSYS),
    "iris": Format("an Iris trace", _text(r'\A\s*[{\[](?:(?!"cat").)*"cat"\s*:\s*"iris"'), (WORKLOAD,)),
    "kineto": Format("a PyTorch profiler trace", _json(r'"(?:traceEvents|deviceProperties|ph)"'), (WORKLOAD,)),
    "iris tiles": Format(
        "an Iris tile dump, which names no peer and no size", _json('"tile_id"'), advice="Record a device trace"
    ),
    "rocprof json": Format("rocprofv3's JSON, which we don't read", _json('"rocprofiler-sdk-tool"'), advice=_USE_CSV),
    "chakra json": Format(
        "a Chakra trace as JSON, which we don't read",
        _json('"(?:COMP_NODE|COMM_(?:COLL|SEND|RECV)_NODE|workload_graph|dataDeps|data_deps)"'),
        advice="Load the .et files that it was made from",
    ),
    "msccl": Format("an MSCCL plan", _text(_MSCCL_PLAN), advice="Write its steps as a function for add_algorithm"),
    "execution trace": Format(
        "a PyTorch execution trace, which holds no GPU times",
        _json(r'"nodes"\s*:\s*\['),
        advice="Load the profiler's trace of the same run, or convert both to Chakra",
    ),
    "astra system": Format(
        "ASTRA-sim's system file, which picks algorithms and names no link",
        _json('"(?:scheduling-policy|all-reduce-implementation|preferred-dataset-splits)"'),
        advice="Give its network file (.yml) as the topology, its .et files as the workload, and algorithm=",
    ),
    "astra 1": Format(
        "the network file of ASTRA-sim 1, which we don't read",
        _json('"(?:topologies-per-dim|dimensions-count)"'),
        advice="Write it as ASTRA-sim 2's four lists: topology, npus_count, bandwidth and latency",
    ),
    "amd-smi json": Format("amd-smi's JSON", _json('"link_type"'), advice="Run `amd-smi topology` without --json"),
    "json log": Format("a log of nccl-tests", _json('"(?:results|nccl_version|bus_bw)"'), (LOG,)),
    # Other tools' text.
    "nccl xml": Format("NCCL's topology XML", _text(r"\A\s*<(?:[?!][^<]*<)*system\b"), (MACHINE,)),
    "nccl graph": Format(
        "NCCL's graph file, which lists its rings and trees and names no link",
        _text(r"\A\s*<(?:[?!][^<]*<)*graphs\b"),
        advice="Give its topology XML, which NCCL_TOPO_DUMP_FILE writes",
    ),
    "graphml": Format("a graph in XML", _text(r"\A\s*<"), (MACHINE,)),
    "simai workload": Format(
        "a text workload of SimAI or ASTRA-sim, which we don't read",
        _text(r"\A\s*(?:HYBRID_[A-Z_]+|DATA|MODEL|MICRO|DISTRIBUTED_INFERENCE)\b[^\n]*\n\s*\d+\s*\n"),
        advice="Describe the model with transformer_step, or convert the file with `chakra_converter Text`",
    ),
    "simai": Format("a topology of SimAI", _text(r"\A\s*\d+([ \t]+\d+){2}(([ \t]+\d+){2}[^\n]*|[ \t]*)\n"), (MACHINE,)),
    "astra": Format("ASTRA-sim's network file", _text(r"(?i)npus[-_ ]?count\W?\s*:|^topology\s*:\s*\["), (MACHINE,)),
    # Tables. Profilers write several beside that of the kernels.
    "copies": Format("rocprof's list of copies, which gives no sizes", _table("sourceagentid"), advice=_USE_KERNELS),
    "counters": Format("rocprof's table of counters", _table("kernelname", "countername"), advice=_USE_KERNELS),
    "phases": Format("a table of a simulated run", _table("gpu", "op", "starts"), advice="Load its profile instead"),
    "host calls": Format(
        "a table of the host's API calls or ranges, which holds no kernels",
        _table(_START, "[pt]id|thread(id|name)|result", without=f"kernelname|{_ON_A_GPU}"),
        advice=_USE_KERNELS,
    ),
    "kernels": Format("a kernel CSV", lambda head: any(map(is_kernel_header, head.headers)), (WORKLOAD,)),
    "summary": Format("a profiler's summary", _table("instances|(num)?calls", "total.*"), advice=_USE_KERNELS),
    "eidolons": Format("an eidolon CSV", lambda head: any(map(is_eidolon_header, head.headers)), (WORKLOAD,)),
    # Pasted text, which may hold both a dump and a log, and may have lost its first lines.
    "dump": Format(
        "a dump of a machine's links",
        _text(r"(?i)^[ \t|]*(?:\S{0,9}m)?GPU\d{1,4}(?![^\s|])|ROCM SYSTEM|BETWEEN TWO GPUS|(?:TYPE|ACCESS) TABLE"),
        (MACHINE,),
    ),
    "log": Format("a log of nccl-tests", _text(r"algbw\s+busbw"), (LOG,)),
    "unversioned": Format("a file without its format", _text(r'(?i)^gpus\s*:|"gpus"\s*:'), (WORKLOAD, MACHINE)),
    "json": Format("JSON", _text(r"""\A\s*(\{\s*("|}|/[/*]|\Z)|\[\s*([{\]]|\Z))"""), (WORKLOAD, MACHINE, LOG)),
}


def format_of(path: Path, content: bytes | None = None) -> str | None:
    """A file's key in FORMATS, or None. Its `content` is given if it has been read: a pipe can be read only once."""
    head = Head(path.name, read_bytes(path, HEAD_BYTES) if content is None else content)
    return next((key for key, row in FORMATS.items() if row.fits(head)), None)


def refuse_foreign(key: str | None, use: str) -> None:
    """Raise ForeignFile, with what to do instead, if files of this format cannot be put to this use."""
    if key is not None and use not in (row := FORMATS[key]).uses:
        raise ForeignFile(f"this is {row.title}. {row.advice or _ADVICE[row.uses[0]]}")
