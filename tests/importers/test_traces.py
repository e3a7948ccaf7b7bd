"""The importers, on small files of our own. The machine is `pair`: one link of 100 GB/s and 1 us."""

import gzip
import json

import pytest

import eidola_lite as el
from eidola_lite.catalog.rates import rates_of
from eidola_lite.importers.replay.names import communication, may_communicate
from tests.conftest import ROOT
from tests.importers.trace_files import NSYS, ROCPROF, Kineto, chakra_node, iris, write_ranks

MB = 250_000  # floats
COMPUTE, SEND, RECEIVE, COLLECTIVE = 4, 5, 6, 7


def replay(source, machine="pair", **options):
    return el.simulate(el.load_profile(source, **options), machine, "ideal")


def us(result):
    return round(result.makespan_s * 1e6, 3)


def step(rank, compute_us, world=2, clock=0):
    """Compute, an all-reduce of 2 MB that ends at 100 us, and 10 us more."""
    trace = Kineto(rank, world).kernel("gemm", clock, compute_us, launch=clock)
    trace.collective("allreduce", 2 * MB, clock + compute_us, 100 - compute_us, range(world), launch=clock)
    return trace.kernel("optimizer", clock + 100, 10, launch=clock)


def test_a_collective_is_simulated_afresh(tmp_path):
    result = replay(write_ranks(tmp_path, [step(0, 20), step(1, 50)]))
    # Rank 1 sends from 50 to 60 and from 60 to 70 us. Rank 0 answers from 61 to 71, which lands at 72.
    assert (us(result), result.recorded_s) == (82, pytest.approx(110e-6))


def test_a_file_a_folder_a_glob_gzip_and_a_merged_file_agree(tmp_path):
    traces = [step(0, 20), step(1, 50)]
    for rank, trace in enumerate(traces):
        (tmp_path / f"{rank}.bin").write_bytes(gzip.compress(trace.text.encode()))
    assert us(replay(tmp_path)) == us(replay(tmp_path / "*.bin")) == 82
    merged = [
        row
        | {
            "pid": row["pid"] + 100 * rank,
            "args": row["args"] | {"rank": rank, "correlation": row["args"]["correlation"] + 1000 * rank},
        }
        for rank, trace in enumerate(traces)
        for row in trace.events
    ]
    (tmp_path / "merged.json").write_text(json.dumps({"traceEvents": merged}))
    assert us(replay(tmp_path / "merged.json")) == 82


def test_clocks_that_differ_are_aligned_on_all_reduces(tmp_path):
    assert us(replay(write_ranks(tmp_path, [step(0, 20), step(1, 50, clock=3_000_000)]))) == 82


def test_missing_ranks_mirror_and_data_parallel_work_scales(tmp_path):
    folder = write_ranks(tmp_path, [step(0, 20)])
    assert any("Mirrored rank 0" in line for line in el.load_profile(folder).report)
    assert us(replay(folder)) == 20 + 2 * (10 + 1) + 10
    assert us(replay(folder, "switch:gpus=4,bandwidth=100GB/s,latency=0.5us", gpus=4)) == 20 + 6 * (5 + 1) + 10


def test_a_collective_of_unknown_size_keeps_its_time(tmp_path):
    result = replay(write_ranks(tmp_path, [Kineto(0, 2).kernel("ncclKernel_AllReduce_RING_LL_Sum_float", 0, 70)]))
    assert us(result) == 70
    assert any("record_shapes" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "kernel",
    [
        "void dpsk::ep::internode::dispatch_ll<true, 4096>(void*)",
        "void dpsk::ep::internode::combine_ll<4096>(void*)",
        "void deep_ep::internode::dispatch<false, 4>(int4*)",
        "void deep_ep::legacy::internode_ll::combine<7168>(void*)",
        "void deep_ep::intranode::combine<__nv_bfloat16, 8>(void*)",
        "void deep_ep::elastic::dispatch_impl<true>(void*)",
        "void deep_ep::elastic::hybrid_combine_impl<8>(void*)",
        "void hybrid_ep::dispatch_kernel<unsigned char>(void*)",
        "_ZN7deep_ep12internode_ll8dispatchILb1ELi7168EEEvPv",
        "void mori::moe::EpDispatchIntraNodeKernel<float>(void*)",
        "EpCombineInterNodeV1Kernel_bf16",
        "void tensorrt_llm::kernels::moe_comm::moeA2ADispatchKernel<8>(int const*)",
        "void (anonymous namespace)::combineKernel<__nv_bfloat16>(void*)",
    ],
)
def test_dispatch_and_combine_are_communication(tmp_path, kernel):
    assert communication(kernel) == (True, "all_to_all")
    (tmp_path / "trace.csv").write_text(f'Start (ns),Duration (ns),Name\n0,9000,"{kernel}"\n')
    assert "size of 1 collective kernel is unknown" in " ".join(el.load_profile(tmp_path / "trace.csv").warnings)


@pytest.mark.parametrize(
    ("kernel", "communicates"),
    [
        ("void deep_ep::internode::notify_dispatch<false, 4>(int const*)", True),
        ("void dpsk::ep::internode::cached_notify<false>(int)", True),
        ("void deep_ep::elastic::barrier_impl<true>(void*)", True),
        ("void dpsk::ep::cuda::get_dispatch_layout<256>(long const*)", False),
        ("void deep_ep::elastic::dispatch_copy_epilogue_impl<true>(void*)", False),
        ("void deep_ep::elastic::combine_reduce_epilogue_impl<true>(void*)", False),
        ("void flash::flash_fwd_splitkv_combine_kernel<128>(Params)", False),
        ("void cub::DispatchReduce::dispatch<float>(float*)", False),
        ("void step::combine<float>(float*)", False),
    ],
)
def test_kernels_around_a_dispatch_are_no_all_to_all(kernel, communicates):
    assert communication(kernel) == (communicates, None)
    assert communicates or not may_communicate(kernel)


def test_a_key_of_none_is_not_given_and_a_small_machine_says_how_to_grow(tmp_path):
    profile = el.load_profile(write_ranks(tmp_path, [step(0, 20)]), annotations=None, gpus=16)
    with pytest.raises(el.InputError, match=r"has no GPU 8.*nodes=N"):
        el.simulate(profile, "dgx-a100")


def test_a_size_is_recovered_from_the_annotation_around_the_launch(tmp_path):
    trace = Kineto(0, 2).kernel("ncclDevKernel_Generic", 5, 70, launch=5)
    trace.add("user_annotation", "nccl:all_reduce", 0, 9, **{"Input Dims": [[1000, 500]], "Input type": ["c10::Half"]})
    assert replay(write_ranks(tmp_path, [trace])).collectives.bytes.tolist() == [1e6]


def test_a_recorded_stream_wait_holds_when_the_collective_slows(tmp_path):
    trace = Kineto(0, 2).collective("allreduce", 2 * MB, 0, 10, stream=20)
    trace.add("cuda_runtime", "cudaEventRecord", 1, 0, correlation=50).add(
        "cuda_runtime", "cudaStreamWaitEvent", 2, 0, correlation=51
    )
    waited = {"correlation": 51, "stream": 7, "wait_on_stream": 20, "wait_on_cuda_event_record_corr_id": 50}
    trace.add("cuda_sync", "Stream Wait Event", 2, 0, 7, **waited).kernel("consumer", 10, 5, launch=3)
    assert us(replay(write_ranks(tmp_path, [trace]))) == 22 + 5


def test_the_host_moves_with_the_synchronize_that_it_blocked_in(tmp_path):
    trace = (
        Kineto(0, 2)
        .collective("allreduce", 2 * MB, 0, 500)
        .add("cuda_runtime", "cudaDeviceSynchronize", 1, 499, correlation=9)
    )
    trace.kernel("next", 530, 5, launch=530)
    assert us(replay(write_ranks(tmp_path, [trace]))) == 22 + 30 + 5


def test_a_peer_copy_is_a_write(tmp_path):
    copy = {"category": "gpu_memcpy", "bytes": 3_000_000, "fromDevice": 0, "toDevice": 1}
    writes = replay(write_ranks(tmp_path, [Kineto(0, 1).kernel("Memcpy PtoP (Device -> Device)", 0, 9, **copy)])).writes
    assert writes[["src", "dst", "bytes"]].to_numpy().tolist() == [[0, 1, 3e6]]


def test_broadcasts_stay_and_a_send_meets_its_receive(tmp_path):
    traces = [Kineto(rank, 2).collective("broadcast", MB, 0, 5, kernel="Broadcast_RING_LL") for rank in (0, 1)]
    traces[0].collective("send", 3 * MB, 5, 5, kernel="SendRecv", **{"Dst Rank": 1})
    traces[1].collective("recv", 3 * MB, 5, 5, kernel="SendRecv", **{"Src Rank": 0})
    result = replay(write_ranks(tmp_path, traces))
    assert (result.collectives.kind.tolist(), result.bytes_sent) == (["broadcast"], pytest.approx(4e6, abs=8))


def test_an_all_to_all_in_sendrecv_kernels_is_an_all_to_all(tmp_path):
    traces = [Kineto(rank, 2).collective("all_to_all", 2 * MB, 0, 5, kernel="SendRecv") for rank in (0, 1)]
    assert replay(write_ranks(tmp_path, traces)).collectives.kind.tolist() == ["all_to_all"]


def test_a_subgroup_before_the_world(tmp_path):
    traces = [Kineto(rank, 4) for rank in range(4)]
    for rank, trace in enumerate(traces):
        if rank < 2:
            trace.collective("allreduce", MB, 0, 5)
        trace.collective("allreduce", MB, 5, 5, range(4))
    assert replay(write_ranks(tmp_path, traces), "switch:gpus=4").collectives.ranks.tolist() == [2, 4]


def test_no_rank_no_launch_and_the_last_step(tmp_path):
    trace = (
        Kineto(None)
        .kernel("orphan", 0, 4, launch=None)
        .kernel("first", 10, 5, launch=10)
        .kernel("last", 30, 7, launch=30)
    )
    trace.add("user_annotation", "ProfilerStep#1", 5, 15).add("user_annotation", "ProfilerStep#2", 20, 20)
    folder = write_ranks(tmp_path, [trace])
    assert replay(folder).phases.query("op == 'compute'").name.tolist() == ["orphan", "first", "last"]
    assert replay(folder, steps=2).phases.query("op == 'compute'").name.tolist() == ["last"]


def test_an_unknown_kind_of_gpu_event_does_not_vanish_quietly(tmp_path):
    trace = Kineto().kernel("gemm", 0, 5).kernel("novelty", 5, 5, category="gpu_novelty")
    assert "dropped 1 GPU event" in replay(write_ranks(tmp_path, [trace])).warnings[0]


def test_retiming_keeps_the_flops_at_measured_rates_and_is_marked_as_an_estimate(tmp_path):
    folder = write_ranks(tmp_path, [Kineto().kernel("ampere_fp16_s16816gemm", 0, 989)])
    profile = el.load_profile(folder, recorded_on="A100", retime="H100")
    old, new = (rates_of(el.load_accelerator(name), "gemm") for name in ("A100", "H100"))
    flops = (989e-6 - old.floor_s) * 312e12 * old.flops_share
    assert el.simulate(profile, "pair").makespan_s == pytest.approx(new.floor_s + flops / (989e12 * new.flops_share))
    assert "estimate" in " ".join([*profile.report, *profile.warnings])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (step(0, 20).text[:-57], "cut off"),
        (Kineto().add("cpu_op", "aten::mm", 0, 5).text, "no GPU event"),
        (json.dumps({"schema": "1.0.1", "nodes": []}), "execution trace"),
        (ROCPROF.replace("1000", "8.1097E+14"), "rounded"),
        (NSYS.replace("Name", "Other"), "no Name column"),
        (NSYS.replace("Start", "Other"), "no Start column"),
        ("// rank 0\n" + step(0, 20).text, "line 1, column 1: JSON has no comments"),
        (step(0, 20).text[:-1] + ",}", "no comma before a closing bracket"),
    ],
)
def test_a_refusal_gives_the_true_reason(tmp_path, content, cause):
    (tmp_path / "trace").write_text(content)
    with pytest.raises(el.InputError, match=f"trace: .*{cause}"):
        el.load_profile(tmp_path / "trace")


def test_ranks_with_different_collectives_are_refused(tmp_path):
    traces = [Kineto(rank, 2).collective("allreduce", (rank + 1) * MB, 0, 5) for rank in (0, 1)]
    with pytest.raises(el.InputError, match="don't match"):
        el.load_profile(write_ranks(tmp_path, traces))


@pytest.mark.parametrize("integer_field", [9, 13])
def test_chakra_with_either_integer_and_a_missing_node(tmp_path, integer_field):
    reduce = chakra_node(1, COLLECTIVE, after=[0, 99], integer_field=integer_field, comm_type=0, comm_size=2_000_000)
    for rank in (0, 1):
        (tmp_path / f"job.{rank}.et").write_bytes(
            chakra_node(2, COMPUTE, 3, [1]) + chakra_node(0, COMPUTE, 10) + reduce
        )
    result = replay(tmp_path)
    assert us(result) == 10 + 22 + 3
    assert "a node that the file lacks" in result.warnings[0]


def test_chakra_send_and_receive(tmp_path):
    for rank, kind in enumerate((SEND, RECEIVE)):
        node = chakra_node(1, kind, comm_src=0, comm_dst=1, comm_size=1_000_000, comm_tag=4)
        (tmp_path / f"job.{rank}.et").write_bytes(node + chakra_node(2, COMPUTE, 5, [1]))
    assert us(replay(tmp_path)) == 11 + 5


@pytest.mark.parametrize("content", [NSYS, "Generating SQLite file\n" + NSYS, ROCPROF])
def test_kernel_csvs(tmp_path, content):
    (tmp_path / "kernels.csv").write_text(content)
    result = replay(tmp_path / "kernels.csv")
    assert (us(result), result.phases.query("op == 'compute'").name.tolist()) == (7, ["gemm<float, 2>", "relu"])


def test_iris_counts_ticks_and_gives_workgroups_and_eidolons(tmp_path):
    (tmp_path / "rank0.json").write_text(iris(0, [(0, 0, 1), (1, 500, 1)]))
    (tmp_path / "rank1.json").write_text(iris(1, [(0, 900, 0)]))
    result = replay(tmp_path, live=0, write_bytes=1000)
    assert (len(result.workgroups), list(result.profile.eidolons), result.bytes_sent) == (2, [1], 3000)
    assert sorted(result.writes.issued_s) == pytest.approx([0, 5e-6, 9e-6], abs=0.11e-6)


def annotated(tmp_path, rule):
    (tmp_path / "ranks").mkdir()
    (tmp_path / "rules.yaml").write_text(f"format: eidola-annotations/1\nrules:\n- {rule}\n")
    folder = write_ranks(tmp_path / "ranks", [Kineto(rank, 2).kernel("fused_gemm_ar", 0, 40) for rank in (0, 1)])
    return replay(folder, annotations=tmp_path / "rules.yaml")


def test_an_annotation_makes_a_kernel_a_collective(tmp_path):
    assert us(annotated(tmp_path, "{match: fused_*, collective: all_reduce, bytes: 2MB}")) == 22


def test_an_annotation_spreads_writes_through_a_kernel(tmp_path):
    result = annotated(
        tmp_path, "{match: fused_*, writes: {to: others, bytes: 4MB, count: 4, flag: f}, waits: {flag: f}}"
    )
    assert result.writes.query("src == 0").issued_s.tolist() == pytest.approx([10e-6, 20e-6, 30e-6, 40e-6])
    assert us(result) == 51


def test_a_rule_that_matches_nothing_is_an_error(tmp_path):
    with pytest.raises(el.InputError, match=r"rule 1.*matches nothing"):
        annotated(tmp_path, "{match: attention, collective: barrier}")


def test_convert_keeps_the_replay_and_suggests_annotations(cli, tmp_path):
    trace, out, starter = ROOT / "traces/synthetic_ddp", tmp_path / "step.yaml", tmp_path / "rules.yaml"
    assert cli("convert", trace, "--out", out, "--starter", starter).code == 0
    before, after = (el.simulate(each, "dgx-a100") for each in (trace, out))
    assert (after.makespan_s, after.recorded_s) == (before.makespan_s, before.recorded_s)
    assert "custom_loss_exchange" in starter.read_text()


@pytest.mark.parametrize(("speed", "time_us"), [(1, 110), (2, 60), ("0.5", 210), ("inf", 20), (float("inf"), 20)])
def test_host_speed_divides_the_time_between_launches(tmp_path, speed, time_us):
    trace = Kineto().kernel("first", 0, 10).kernel("second", 100, 10, launch=100)
    assert us(replay(write_ranks(tmp_path, [trace]), host_speed=speed)) == time_us


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("synthetic_ddp:host_speed=0", "inf for no host time"),
        ("handoff:host_speed=2", "no effect"),
        ("synthetic_ddp:group=0..7", "the workload has 4"),
    ],
)
def test_keys_that_cannot_apply(spec, cause):
    with pytest.raises(el.InputError, match=cause):
        el.load_profile(spec)


def test_group_places_two_traces_on_one_fabric(tmp_path):
    folder = write_ranks(tmp_path, [step(0, 50), step(1, 50)])
    machine = "fat_tree:gpus=4,gpus_per_leaf=2,oversubscription=2,bandwidth=100GB/s,latency=0ns"

    def both(first, second):
        work = el.load_profile(folder, group=first).alongside(el.load_profile(folder, group=second))
        return us(el.simulate(work, machine))

    # Across the leaves, the two all-reduces share one uplink of 100 GB/s.
    assert (both("0+1", "2+3"), both("0+2", "3+1")) == (50 + 20 + 10, 50 + 40 + 10)


def test_annotations_of_version_1_keep_their_meaning():
    result = replay("synthetic_ddp", "switch:gpus=4", annotations=ROOT / "tests/stored/annotations_1.yaml")
    # Each of 4 ranks has one such exchange, in pairs, and 6 forward kernels of 4 writes.
    assert result.collectives.query("ranks == 2").bytes.tolist() == [2**20] * 2
    assert result.writes.query("flag == 'tiles'").bytes.tolist() == [1e6] * 4 * 6 * 4
