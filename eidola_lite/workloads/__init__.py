"""Workloads that fit any machine. Each also takes `gpus`, `group`, `skew`, `jitter`, `stragglers` and `repeat`."""

from eidola_lite.workloads.collectives import (
    all_gather,
    all_reduce,
    all_to_all,
    barrier,
    broadcast,
    reduce,
    reduce_scatter,
    sendrecv,
)
from eidola_lite.workloads.kernels.allgather import allgather_gemm
from eidola_lite.workloads.kernels.allreduce import flag_allreduce
from eidola_lite.workloads.kernels.exchanges import embedding_alltoall, gemm_alltoall, gemm_reducescatter
from eidola_lite.workloads.kernels.experts import moe_exchange
from eidola_lite.workloads.kernels.gemv import gemv_allreduce
from eidola_lite.workloads.kernels.ping_pong import ping_pong
from eidola_lite.workloads.patterns import traffic
from eidola_lite.workloads.programs.first_come import first_come
from eidola_lite.workloads.programs.lock import lock
from eidola_lite.workloads.programs.ring_buffer import ring_buffer
from eidola_lite.workloads.programs.work_queue import work_queue
from eidola_lite.workloads.serving.workload import llm_serving
from eidola_lite.workloads.transformer.inference import llm_inference
from eidola_lite.workloads.transformer.kernel_chain import inference
from eidola_lite.workloads.transformer.training import transformer_step

__all__ = [
    "all_gather",
    "all_reduce",
    "all_to_all",
    "allgather_gemm",
    "barrier",
    "broadcast",
    "embedding_alltoall",
    "first_come",
    "flag_allreduce",
    "gemm_alltoall",
    "gemm_reducescatter",
    "gemv_allreduce",
    "inference",
    "llm_inference",
    "llm_serving",
    "lock",
    "moe_exchange",
    "ping_pong",
    "reduce",
    "reduce_scatter",
    "ring_buffer",
    "sendrecv",
    "traffic",
    "transformer_step",
    "work_queue",
]
