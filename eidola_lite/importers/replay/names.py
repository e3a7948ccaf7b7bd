"""What the names of kernels, operations and types mean."""

from __future__ import annotations

import re
from functools import lru_cache

from eidola_lite.errors import squash
from eidola_lite.importers.replay.events import POINT_TO_POINT

# In this order, because 'reducescatter' holds both 'reduce' and 'scatter'.
_KINDS = {
    "barrier": "barrier",
    "allreduce": "all_reduce",
    "reducescatter": "reduce_scatter",
    "allgather": "all_gather",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "send": POINT_TO_POINT,
    "recv": POINT_TO_POINT,
}
_LIBRARY_KERNEL = re.compile(r"(?:^|[\s:]|_Z\d+)(?:[nr]ccl|msccl)(?!\w*::)", re.IGNORECASE)
_ALL = r"(?:(?<![A-Za-z])(?i:all)|All)_?"
"""The word, where it starts one: `small_reduce` holds no all-reduce."""
_EXPERT_LIBRARY = r"(?i:(?:deep_?ep|hybrid_?ep|(?<![a-z])ep|(?:inter|intra)_?node|pplx)(?:_\w+?)?(?:::|\d))"
"""The namespace, mangled or not, of DeepEP or one of its kin. Elsewhere, dispatch and combine are common words."""
_EXPERT_EXCHANGE = (
    _EXPERT_LIBRARY + r"(?:.*(?:::|\d))?(?i:hybrid_|low_latency_|ll_)?(?:dispatch|combine)"
    r"|(?:\b|\d)Ep(?:Dispatch|Combine)\w*Kernel|(?i:a2a_?(?:dispatch|combine))"  # MORI; TensorRT-LLM and pplx-garden
    r"|^(?:dispatch|combine)Kernel$"  # pplx-kernels
)
_OTHER_KERNELS = {
    "all_reduce": re.compile(_ALL + r"(?i:reduce)|(?i:(?:multimem|shot|custom)_?all_?reduce|cross_device_reduce)"),
    "reduce_scatter": re.compile(r"reduce_?scatter|userbuffers\w*_rs(?![a-z])", re.IGNORECASE),
    "all_gather": re.compile(_ALL + r"(?i:gather)|userbuffers\w*_ag(?![a-z])"),
    "all_to_all": re.compile(_ALL + r"(?i:(?:to|2)_?all)|" + _EXPERT_EXCHANGE),
    None: re.compile(_EXPERT_LIBRARY + r".*(?:notify|barrier|sync_kernel)"),  # which trade counts, and wait for peers
}
# TorchInductor names a kernel after its neighbours in the graph, and threads of one GPU all-reduce too. Tokens are
# sorted before a dispatch, and copied or summed after it.
_STAYS_ON_GPU = re.compile(
    r"^triton_(?:poi|red|per|tem|for|spl)_|(?:block|warp|wave)_?all_?reduce|"
    r"dispatch_layout|(?:dispatch|combine)_[a-z]+_(?:pro|epi)logue",
    re.IGNORECASE,
)
_SUSPECT = re.compile(
    r"(?<!sm)all_?(?:reduce|gather|to_?all)|shmem|p2p|peer|remote|userbuffers|symm_mem|deep_?ep|hybrid_?ep|"
    r"(?:inter|intra)_?node|(?<![a-z])(?:ep|mori)::|"
    r"(?<![a-z])(?:a2a|iris|comm)(?![a-z])",
    re.IGNORECASE,
)
_TYPE_BYTES = {
    **dict.fromkeys(["bool", "byte", "char", "signedchar", "unsignedchar", "int8", "uint8"], 1),
    **dict.fromkeys(["half", "float16", "bfloat16", "short", "shortint", "int16", "uint16"], 2),
    **dict.fromkeys(["float", "float32", "int", "int32", "unsignedint", "uint32", "complexhalf"], 4),
    **dict.fromkeys(["double", "float64", "long", "longint", "longlong", "int64", "uint64", "complexfloat"], 8),
    **dict.fromkeys(["unsignedlong", "longunsignedint"], 8),
    "complexdouble": 16,
}


@lru_cache(maxsize=256)
def operation_kind(name: str) -> str | None:
    """The collective that a name such as `_allgather_base` or `nccl:send 0->1` means."""
    plain = squash(name)
    return next((kind for word, kind in _KINDS.items() if word in plain), None)


def short_name(kernel: str) -> str:
    """A kernel's name without its return type, template arguments and parameters."""
    name = kernel.replace("(anonymous namespace)::", "").removeprefix("void ")
    return re.split(r"[<(\[]", name, maxsplit=1)[0].strip() or kernel


@lru_cache(maxsize=4096)
def communication(kernel: str) -> tuple[bool, str | None]:
    """Whether a kernel only communicates, and the collective if its name tells. SendRecv may carry any."""
    name = short_name(kernel[:300])
    if _LIBRARY_KERNEL.search(name):
        kind = operation_kind(name)
        return True, None if kind == POINT_TO_POINT else kind
    if _STAYS_ON_GPU.search(name):
        return False, None
    return next(((True, kind) for kind, pattern in _OTHER_KERNELS.items() if pattern.search(name)), (False, None))


@lru_cache(maxsize=4096)
def is_library_kernel(kernel: str) -> bool:
    """Whether NCCL, RCCL or MSCCL launched it."""
    return bool(_LIBRARY_KERNEL.search(short_name(kernel[:300])))


def may_communicate(kernel: str) -> bool:
    """Whether a kernel's name hints at traffic."""
    name = short_name(kernel[:300])
    return bool(_SUSPECT.search(name)) and not _STAYS_ON_GPU.search(name)


@lru_cache(maxsize=256)
def element_bytes(type_name: str) -> int | None:
    """The width of a type, in either of PyTorch's vocabularies."""
    plain = squash(type_name).removeprefix("c10").removeprefix("torch")
    return 1 if plain.startswith(("float8", "float4")) else _TYPE_BYTES.get(plain)
