import fit_kernels
import pandas as pd
import pytest
from pytest import approx

from eidola_lite.accelerators import A100, GH200, H100, MI210, MI300X, V100, Custom
from eidola_lite.catalog import load_accelerator
from eidola_lite.catalog.cost import kernel_cost
from eidola_lite.catalog.rates import borrowed_note, nearest_kin, rates_of
from tests.conftest import ROOT

MINE = Custom("Mine", peak_flops=1e15, memory_bandwidth=1e12)


def test_a_kernel_without_a_kind_runs_at_the_peaks():
    cost = kernel_cost(MINE, flops=2e12, bytes=1e9)
    assert (cost.floor_s, cost.compute_s, cost.memory_s, cost.bound) == (0, 2e-3, 1e-3, "compute")


def test_a_gemm_takes_its_floor_and_the_longer_of_its_two_parts():
    rates = rates_of(MINE, "gemm")
    assert kernel_cost(MINE, 2e12, 1e9, kind="gemm").alone_s == approx(rates.floor_s + 2e-3 / rates.flops_share)
    assert kernel_cost(MINE, 1e9, 1e9, kind="gemm").alone_s == approx(rates.floor_s + 1e-3 / rates.memory_share)


def test_attention_also_pays_for_its_shorter_part():
    rates = rates_of(MINE, "attention")
    cost = kernel_cost(MINE, 1e11, 1e9, kind="attention")
    assert cost.bound == "memory"
    assert cost.memory_s == approx(1e-3 / rates.memory_share + rates.interference * 1e-4 / rates.flops_share)


@pytest.mark.parametrize(("card", "kin"), [(V100(), "A100"), (GH200(), "H100"), (MI210(), "MI300X"), (MINE, "H100")])
def test_an_unmeasured_gpu_borrows_from_its_kin_and_says_so(card, kin):
    assert nearest_kin(card) == kin
    assert f"not measured on the {card.name}" in borrowed_note(card, [("gemm", None)])
    assert borrowed_note(card, [(None, None)]) is None


def test_a_measured_gpu_says_only_what_it_borrows():
    assert borrowed_note(A100(memory="40GB"), [("gemm", "bf16"), ("attention", None), ("elementwise", None)]) is None
    assert "H100 PCIe" in borrowed_note(H100(form_factor="PCIe"), [("gemm", None)])
    assert "fp32" in borrowed_note(H100(), [("gemm", "fp32")])
    assert "attention" in borrowed_note(MI300X(), [("sustained_attention", None)])


def test_gemms_match_the_measured_ones(data):
    rows = pd.read_csv(data / "kernels/gemm.csv").query("gpu == 'H100-SXM' and dtype == '16-bit' and n >= 1024 <= k")
    card = H100()
    ours = [
        kernel_cost(card, 2 * m * n * k, 2 * (m * k + n * k + m * n), kind="gemm").alone_s
        for m, n, k in zip(rows.m, rows.n, rows.k)
    ]
    assert abs(ours / (rows.time_us * 1e-6) - 1).mean() < 0.06


def test_a_type_that_was_not_measured_takes_the_shares_of_the_next_wider():
    card = load_accelerator("B200")
    assert rates_of(card, "latent_decode", "fp4") == rates_of(card, "latent_decode", "fp8")
    assert rates_of(card, "attention", "fp4") == rates_of(card, "attention")
    assert rates_of(card, "experts", "fp4").measured_on == "B200" and not borrowed_note(card, [("experts", "fp4")])
    assert rates_of(H100(), "experts", "fp4") == rates_of(H100(), "experts", "fp8")


@pytest.mark.parametrize(("read", "within"), [(fit_kernels.decoding, 0.15), (fit_kernels.experts, 0.2)])
def test_serving_kernels_match_the_measured_ones(data, read, within):
    rows, card = read(data / "kernels").query("gpu == 'B200'"), load_accelerator("B200")
    dtypes = rows.bits.map({16: "bf16", 8: "fp8", 4: "fp4"})
    ours = [kernel_cost(card, *kernel).alone_s for kernel in zip(rows.flops, rows.bytes, dtypes, rows.kind)]
    assert abs(ours / (rows.time_us * 1e-6) - 1).median() < within


def test_an_accelerator_file_of_version_1_opens_and_borrows_rates():
    card = load_accelerator(ROOT / "tests/stored/accelerator_1.yaml")
    assert (card.memory, card.ridge(), card.compute_units, card.link_count, card.launch_cost) == (
        "48GB",
        200,
        64,
        4,
        3e-6,
    )
    assert nearest_kin(card) == "H100"
