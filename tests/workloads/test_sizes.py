"""Work that could not be afforded is refused before it is built, with its size and what to do."""

import pytest

import eidola_lite as el
from eidola_lite.profiles import Compute, Profile, Write, roles

LARGE = el.load_topology("dgx-h100:nodes=256")


@pytest.fixture
def gpus_built(monkeypatch):
    """The number of roles that are made, which is that of the GPUs whose own phases are."""
    made, make = [], roles.Role
    monkeypatch.setattr(roles, "Role", lambda *given: made.append(given) or make(*given))
    return made


@pytest.mark.parametrize(
    ("work", "flows"),
    [
        ("moe_exchange:skew=5us", "4,192,256"),  # 2,048 x 2,047
        ("moe_exchange:gpus=512,expert_skew=0.5", "261,632"),
        (el.workloads.moe_exchange(gpus=512).repeat(2).with_noise(jitter=0.1), "261,632"),
    ],
)
def test_an_exchange_among_many_gpus_that_differ_is_refused_before_anything_is_built(work, flows, gpus_built):
    with pytest.raises(el.InputError, match=rf"about {flows} flows.* minutes.*fewer GPUs"):
        el.simulate(work, LARGE)
    assert not gpus_built


def test_the_estimate_counts_each_phase_and_each_copy_of_a_write():
    work = Profile(dict.fromkeys(range(2048), (Write(range(2048)),) * 2)).with_noise(skew="1us")
    with pytest.raises(el.InputError, match=rf"about {2048 * 2 * (1 + 2048):,} phases and writes.* 4 minutes.* 6 GB"):
        el.simulate(work, LARGE)


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("moe_exchange:mode=throughput,workgroups=8,expert_skew=0.5", "no expert_skew"),
        ("flag_allreduce:jitter=0.1", "fewer GPUs"),
        ("gemm_alltoall:order=in_order", "live=0"),
        ("gemv_allreduce:gpus=256,skew=1us", "fewer GPUs"),
        ("gemm_alltoall:tile=2,live=0", "larger tiles"),
        ("gemv_allreduce:gpus=8,repeat=100000", "fewer times"),
        ("transformer_step:batch=65536,jitter=0.05", "stragglers"),
        ("transformer_step:microbatches=100000", "larger microbatches"),
        ("llm_inference:layers=100000", "fewer layers"),
        ("inference:kernels=5000000", "fewer kernels"),
        ("ping_pong:trips=2000000", "fewer trips"),
        ("traffic:duration=5ms", "interval"),
    ],
)
@pytest.mark.filterwarnings("ignore:The model does not fit")
def test_work_that_is_too_large_is_refused_after_building_one_gpu_at_most(spec, advice, gpus_built):
    with pytest.raises(el.InputError, match=rf"about [\d,]+ phases and writes.*{advice}"):
        el.simulate(spec, LARGE)
    assert len(gpus_built) <= 1


def test_work_without_noise_is_built_once_however_often_it_repeats(gpus_built):
    el.load_profile("moe_exchange:gpus=4,workgroups=2,repeat=50").build(LARGE)
    assert len(gpus_built) == 2  # one iteration, and the whole


def test_repeating_by_one_build_leaves_later_noise_as_it_was():
    quiet, late = el.workloads.all_reduce(gpus=2), el.workloads.all_reduce(gpus=2, skew="9us")
    assert (
        quiet.repeat(2).then(late).build(LARGE).gpus[1]["clock"]
        == quiet.then(quiet).then(late).build(LARGE).gpus[1]["clock"]
    )


def test_a_function_is_called_for_every_iteration():
    durations = iter(["1us", "2us", "4us"])
    work = el.load_profile(lambda: Profile({0: [Compute(next(durations))]}), repeat=3)
    assert el.simulate(work, "pair").makespan_s == pytest.approx(7e-6)
