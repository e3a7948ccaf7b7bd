"""Machines as other tools describe them."""

import warnings
from collections import Counter

import networkx as nx
import pytest

import eidola_lite as el
from eidola_lite.importers.machines import cards
from tests.conftest import DATA, ROOT, needs_data


def matrix(cell, gpus, diagonal="X", gap="\t"):
    names = [f"GPU{gpu}" for gpu in range(gpus)]
    rows = [[name, *(diagonal if a == b else cell(a, b) for b in range(gpus))] for a, name in enumerate(names)]
    return "".join(gap.join(row) + "\n" for row in [["", *names], *rows])


@pytest.fixture
def load(tmp_path):
    def from_text(text, **options):
        (tmp_path / "machine.txt").write_text(text)
        return el.load_topology(tmp_path / "machine.txt", **options)

    return from_text


def rates_gbs(machine, src, dst):
    route = machine.route(src, dst)
    return [machine.graph.edges[edge]["bandwidth"] / 1e9 for edge in zip(route, route[1:])]


@pytest.mark.parametrize(
    ("cell", "gpus", "card", "rates"),
    [
        ("NV12", 8, "A100", [300, 300]),
        ("NV4", 4, "A100", [100]),
        ("NV18", 8, "B200", [900, 900]),
        ("NV6", 16, "V100", [150, 150]),
    ],
)
def test_nvlinks_go_to_a_switch_only_if_too_many_for_a_mesh(load, cell, gpus, card, rates):
    assert rates_gbs(load(matrix(lambda a, b: cell, gpus), accelerator=card), 0, 1) == rates


def test_pcie_switches_and_sockets(load):
    text = matrix(lambda a, b: "PIX" if a // 2 == b // 2 else "NODE" if a // 4 == b // 4 else "SYS", 8, gap="   ")
    machine = load(f"$ nvidia-smi topo -m\n\x1b[4m{text}\nLegend:\n  X = Self\n", accelerator="A10")
    assert [rates_gbs(machine, 0, gpu) for gpu in (1, 2, 4)] == [[31.5] * 2, [31.5] * 4, [31.5] * 5]


def test_a_guess_of_the_gpu_is_not_silent(load):
    with pytest.warns(UserWarning, match="taken for H100s"):
        assert len(load(matrix(lambda a, b: "NV18", 8), nodes=2, nics=8, network_bandwidth="50GB/s").gpus) == 16


def test_rocm(load):
    text = "==== Link Type between two GPUs ====\n" + matrix(lambda a, b: "XGMI", 8, "0")
    assert rates_gbs(load(text, accelerator="MI300X"), 2, 5) == [64]


def test_a_dump_cut_anywhere_is_refused(load):
    text = matrix(lambda a, b: "NV12", 4)
    for length in range(6, len(text) - 1):
        with pytest.raises(el.InputError, match="cut off"):
            load(text[:length], accelerator="A100")


def test_astra_sim_in_two_dimensions(load):
    machine = load("topology: [Ring, Switch]\nnpus_count: [4, 2]\nbandwidth: [100, 10.0]\nlatency: [500, 2000]\n")
    assert rates_gbs(machine, 0, 3) == [100 * 2**30 / 1e9]
    assert rates_gbs(machine, 1, 5) == [10 * 2**30 / 1e9] * 2
    assert machine.graph.edges[0, 3]["latency"] == pytest.approx(500e-9)


def test_graphml(load):
    graph = nx.Graph([(end, "hub", {"bandwidth": 1e11, "latency": "0.5us"}) for end in (0, "GPU1")])
    text = "\n".join(nx.generate_graphml(graph))
    assert el.simulate("handoff", load(text), "ideal").makespan_s == pytest.approx(26e-6)
    with pytest.raises(el.InputError, match="cut off"):
        load(text[:-30])


@needs_data
@pytest.mark.filterwarnings("ignore:.*(names no GPU|shows only PCIe)")
@pytest.mark.parametrize(
    ("name", "gpus", "rates"),
    [
        ("smi_a100x4_pairs.txt", 4, [300]),
        ("smi_a100x8_nics.txt", 8, [300, 300]),
        ("smi_a10x4_pcie.txt", 4, [31.5] * 3),
        ("smi_h100x8_tabs.txt", 8, [450, 450]),
        ("smi_pcie_ansi.txt", 8, [31.5] * 2),
        ("smi_v100x8_cubemesh.txt", 8, [25]),
        ("rocm_mi300x_a.txt", 8, [64]),
        ("nccl_ndv5_topo.xml", 8, [450, 450]),
        ("simai_dual_tor_128.txt", 128, [12.5, 12.5]),
        ("astra_Ring_8npus.yml", 8, [50 * 2**30 / 1e9]),
    ],
)
def test_real_dumps(name, gpus, rates):
    machine = el.load_topology(DATA / "topologies" / name)
    assert (len(machine.gpus), rates_gbs(machine, 0, 1)) == (gpus, rates)


CASES = ROOT / "tests/importers/cases/machines"


def noted(name, **options):
    """The machine, and all that was said of it."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        machine = el.load_topology(CASES / name, **options)
    return machine, " ".join(str(each.message) for each in said)


def ring_gbs(machine):
    ranks, result = len(machine.gpus), el.simulate("all_reduce:bytes=4GiB,algorithm=ring", machine)
    return 2**32 * 2 * (ranks - 1) / ranks / result.makespan_s / 1e9


def nic_rates_gbs(machine):
    """Of the first node."""
    links = [
        link for a, b, link in machine.graph.edges(data=True) if link["kind"] == "network" and "spine" not in f"{a}{b}"
    ]
    return [link["bandwidth"] / 1e9 for link in links[: len(links) // 2]]


def test_rings_leave_through_the_nics_that_a_dump_shows():
    machine, _ = noted("smi_four_nics.txt", accelerator="H100", nodes=2)
    assert nic_rates_gbs(machine) == [50] * 4
    assert 100 < ring_gbs(machine) <= 4 * 50
    assert nic_rates_gbs(noted("smi_four_nics.txt", accelerator="H100", nodes=2, nics=8)[0]) == [50] * 8


def test_a_nic_gets_the_rate_of_the_gpus_generation_and_a_note():
    machine, said = noted("smi_h100x4.txt", accelerator="H100", nodes=2)
    assert nic_rates_gbs(machine) == [50] * 4
    assert "50GB/s is assumed" in said
    assert noted("smi_h100x4.txt", accelerator="H100", nodes=2, network_bandwidth="100Gb/s")[1] == ""


def test_a_dump_takes_the_networks_keys():
    machine, _ = noted("smi_h100x4.txt", accelerator="H100", nodes=4, nodes_per_leaf=2, spines=3, pxn=False)
    kinds = Counter(str(switch)[:4] for switch in machine.switches)
    assert (kinds["rail"], kinds["spin"]) == (4 * 2, 3)


def test_weights_tell_direct_links_from_paths(load):
    machine, said = noted("mi250x.txt")
    assert machine.graph.number_of_edges() == 12
    assert "MI250Xs have several" in said
    rates = "==== Bandwidth ====\n" + matrix(lambda a, b: "50000-200000" if a // 2 == b // 2 else "0-0", 8, "N/A")
    machine = load((CASES / "mi250x.txt").read_text() + rates, accelerator="MI250X")
    assert (rates_gbs(machine, 0, 1), rates_gbs(machine, 0, 2)) == ([200], [50])


def test_a_3090s_bridge():
    assert rates_gbs(noted("two_3090.txt", accelerator="RTX_3090")[0], 0, 1) == [4 * 14.0625]


def test_a_second_dump_is_not_passed_over_in_silence():
    assert "two dumps" in noted("two_dumps.txt", accelerator="A100")[1]


def test_amd_smi():
    assert rates_gbs(noted("amd_smi.txt", accelerator="MI300X")[0], 0, 1) == [64]


def nccl_xml(gpu, nic):
    """Two sockets, each with a switch that holds two GPUs and a NIC, and a slow NIC for management."""
    pci = '<pci busid="0000:{}:00.0" class="{}" link_speed="16.0 GT/s PCIe" link_width="{}">{}</pci>'.format

    def socket(number):
        gpus = "".join(
            pci(f"1{g}", "0x030200", 8, f'<gpu rank="{g}" sm="80">{gpu}</gpu>') for g in (2 * number, 2 * number + 1)
        )
        switch = pci(f"2{number}", "0x060400", 16, gpus + pci(f"3{number}", "0x020700", 16, f"<nic>{nic}</nic>"))
        return f'<cpu numaid="{number}">{switch}<nic><net name="eth0" speed="10000"/></nic></cpu>'

    return f'<system version="1">{socket(0)}{socket(1)}</system>'


def test_nccls_xml_gives_the_rates(load):
    nvlinks = '<nvlink target="0000:c0:00.0" count="4" tclass="0x068000"/>' * 2
    machine = load(nccl_xml(nvlinks, '<net name="mlx5_0" speed="100000"/>'), accelerator="A100", nodes=2)
    assert (rates_gbs(machine, 0, 3), nic_rates_gbs(machine)) == ([8 * 25] * 2, [12.5] * 2)
    # Without NVLinks, and with a NIC that is faster than its slot.
    machine = load(nccl_xml("", '<net name="mlx5_0" speed="400000"/>'), accelerator="A100", nodes=2)
    assert (rates_gbs(machine, 0, 3), nic_rates_gbs(machine)) == ([15.75, 31.5, 31.5, 31.5, 15.75], [31.5] * 2)
    assert noted("nccl_topo.xml")[0].graph.edges[0, "nvswitch"]["bandwidth"] == 450e9


@pytest.mark.parametrize(
    ("described", "cpu", "card"),
    [
        ('sm="103"', "x86_64", "B300"),
        ('sm="100"', "arm64", "GB200"),
        ('sm="120" gcn="908"', "x86_64", "MI100"),
        ('sm="304" gcn="gfx942"', "x86_64", "MI300X"),
        ('sm="256" gcn="gfx950:sramecc+:xnack-"', "x86_64", "MI355X"),
        ('sm="104" gcn="910"', "x86_64", "MI250X"),
        ('sm="64" gcn="906"', "x86_64", "MI50"),
        ('sm="90"', "arm64", "GH200"),
        ('sm="61"', "x86_64", "P40"),
        ('sm="121"', "arm64", "RTX_PRO_6000"),
    ],
)
def test_nccls_xml_names_the_architecture(load, described, cpu, card):
    text = nccl_xml("", "").replace('sm="80"', described).replace("<cpu ", f'<cpu arch="{cpu}" ')
    with pytest.warns(UserWarning, match="names only its GPUs' architecture"):
        assert load(text).accelerator().name == card


@pytest.mark.parametrize(
    ("device", "card"),
    [("0x2335", "H200"), ("0x20f1", "A100:memory=40GB,form_factor=PCIe"), ("0x74A5", "MI325X"), ("0x2684", "RTX_4090")],
)
def test_a_device_id_names_the_gpu_and_needs_no_warning(load, device, card):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        machine = load(nccl_xml("", "").replace('class="0x030200"', f'class="0x030200" device="{device}"'))
    assert machine.accelerator() == el.load_accelerator(card)


def test_every_gpu_that_a_dump_can_name_is_in_the_catalog():
    tables = cards._BY_DEVICE_ID, cards._BY_CAPABILITY, cards._BY_INSTRUCTION_SET
    for spec in (spec for table in tables for spec in table.values()):
        assert el.load_accelerator(spec).name == spec.partition(":")[0]


@pytest.mark.parametrize(
    ("cell", "gpus", "numa", "card"),
    [
        ("NV18", 4, "N/A", "H100"),
        ("NV18", 4, "2", "GB200"),
        ("NV6", 4, "4", "GH200"),
        ("NV8", 8, "N/A", "H800"),
        ("", 1, "1", "GH200"),
    ],
)
def test_links_and_a_gpus_own_numa_node_hint_at_the_gpu(load, cell, gpus, numa, card):
    header, *rows = matrix(lambda a, b: cell, gpus).splitlines()
    lines = [f"{header}\tCPU Affinity\tNUMA Affinity\tGPU NUMA ID", *(f"{row}\t0-71\t0\t\t{numa}" for row in rows)]
    with pytest.warns(UserWarning, match=f"taken for {card}s"):
        load("\n".join(lines))


@pytest.mark.parametrize(
    ("name", "keys", "size", "time_s"),
    [
        ("two_gpus_of_a_board.txt", {"accelerator": "H100"}, "8KiB", 6.6e-6),
        ("rack_tray.txt", {"accelerator": "GB200", "nodes": 2}, "2GiB", 4.65e-3),
    ],
)
def test_a_part_of_a_board_or_of_a_rack_is_as_fast_as_in_the_whole(name, keys, size, time_s):
    result = el.simulate(f"all_reduce:bytes={size}", noted(name, **keys)[0])
    assert result.makespan_s == pytest.approx(time_s, rel=0.02)


def test_blackwells_in_a_mesh_form_no_rack(load):
    machine = load(matrix(lambda a, b: "NV6", 4), accelerator="GB200", nodes=2, nics=4, network_bandwidth="50GB/s")
    assert (rates_gbs(machine, 0, 1), rates_gbs(machine, 0, 4)) == ([6 * 50], [50, 50])


@pytest.mark.parametrize(("card", "is_borrowed"), [("H100", False), ("H20", True), ("B300", True)])
def test_a_run_says_if_the_library_is_another_gpus(load, card, is_borrowed):
    said = el.simulate("all_reduce", load(matrix(lambda a, b: "NV18", 8), accelerator=card)).warnings
    assert any("borrowed from another machine" in each for each in said) == is_borrowed


def test_nccls_graph_file_is_refused_by_name(load):
    with pytest.raises(el.InputError, match=r"NCCL's graph file.*NCCL_TOPO_DUMP_FILE"):
        load('<graphs version="1"><graph id="0"><channel><gpu dev="0"/></channel></graph></graphs>')


@pytest.mark.parametrize(
    ("gpus", "keys", "preset"),
    [
        (2, {"accelerator": "H100"}, "dgx-h100:gpus_per_node=2"),
        (2, {"accelerator": "B200"}, "dgx-b200:gpus_per_node=2"),
        (8, {"accelerator": "H200", "nodes": 2}, "dgx-h200:nodes=2"),
        (2, {"accelerator": "GB200", "nodes": 4}, "gb200-nvl72:gpus_per_node=2,nodes=4"),
        (4, {"accelerator": "GB200", "nodes": 2}, "gb200-nvl72:gpus_per_node=4,nodes=2"),
        (4, {"accelerator": "GB300", "nodes": 2}, "gb200-nvl72:gpus_per_node=4,nodes=2"),
        (4, {"accelerator": "GB200", "nodes": 20, "nics": 4}, "gb200-nvl72:gpus_per_node=4,nodes=20"),
        (4, {"accelerator": "GB200", "nodes": 4, "domain": 8}, "gb200-nvl72:gpus_per_node=4,nodes=4,domain=8"),
        (8, {"accelerator": "H100", "nodes": 4, "domain": 16}, "dgx-h100:nodes=4,domain=16"),
    ],
)
def test_a_dump_is_the_preset_of_its_gpus_and_trays_form_a_rack(load, gpus, keys, preset):
    machine = load(matrix(lambda a, b: "NV18", gpus), **{"nics": gpus, "network_bandwidth": "50GB/s"} | keys)
    for work in "all_reduce:bytes=8KiB", "all_gather:bytes=2GiB":
        assert el.simulate(work, machine).makespan_s == pytest.approx(el.simulate(work, preset).makespan_s)


@pytest.mark.parametrize(
    ("cell", "gpus", "card", "preset"), [("NV8", 8, "H800", "dgx-h800"), ("NV6", 4, "GH200", "gh200-slingshot")]
)
def test_a_dump_takes_the_library_of_its_own_gpu_before_that_of_its_architecture(load, cell, gpus, card, preset):
    keys = {"nodes": 2, "nics": gpus, "network_bandwidth": "100Gb/s"}
    machines = load(matrix(lambda a, b: cell, gpus), accelerator=card, **keys), el.load_topology(preset, **keys)
    of_dump, of_preset = (el.simulate("all_reduce:bytes=8GiB", each).makespan_s for each in machines)
    assert of_dump == pytest.approx(of_preset)


def test_simai(load):
    text = (CASES / "simai.txt").read_text()
    machine = load(text)
    assert (machine.gpus, machine.accelerator(0).name) == ((0, 1, 2, 3), "A100")
    assert (rates_gbs(machine, 0, 1), rates_gbs(machine, 0, 2)) == ([300, 300], [25, 25])
    assert machine.graph.edges[0, "switch6"]["latency"] == pytest.approx(500e-9)
    with pytest.raises(el.InputError, match="cut off"):
        load(text[: text.rindex("3 6")])


def test_parallel_switches_add_up(load):
    text = (CASES / "four_switches.yaml").read_text()
    one = text[: text.index("switches")] + "switches: [a]\nforward: false\nlibrary: nccl\n"
    one += "links: [{between: [all, a], bandwidth: 3600Gb/s, latency: 25ns}]"
    assert ring_gbs(load(text)) == pytest.approx(ring_gbs(load(one)), rel=0.01)


def test_a_ring_in_each_of_astra_sims_dimensions():
    # 1 GiB at 100 GiB/s among 4, and a quarter of it at 10 GiB/s among 2.
    expected = 2 * 3 / 4 / 100 + 2 * 1 / 2 / 4 / 10
    assert el.simulate("all_reduce:bytes=1GiB", CASES / "astra_two_dims.yml").makespan_s == pytest.approx(expected)
