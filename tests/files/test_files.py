"""Files as people save them, files that are damaged, and what we write."""

import contextlib
import csv
import gzip
import json
import warnings
import zipfile

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eidola_lite as el
from eidola_lite.profiles import Compute, Profile, Wait, Write
from tests.conftest import ROOT, ROUNDS
from tests.importers.trace_files import NSYS, ROCPROF, Kineto, chakra_node, iris

HANDOFF = (ROOT / "traces/handoff.yaml").read_text()


def saved(folder, content, name="file"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    "content",
    [
        HANDOFF.encode("utf-8-sig"),
        HANDOFF.encode("utf-16"),
        HANDOFF.replace("\n", "\r\n"),
        HANDOFF.replace("10us", "10 µs").replace("5us", "5e-6 s").replace("1MB", '"1,000,000"'),
        HANDOFF.replace("ready", "on").replace("op: wait", "Op: Wait"),
        gzip.compress(HANDOFF.encode(), mtime=0),
        "```yaml\n" + HANDOFF.replace("  ", "\xa0\xa0").replace("op: ", "op:\xa0") + "```\n",
    ],
)
def test_a_profile_however_it_was_saved(tmp_path, content):
    assert el.simulate(saved(tmp_path, content), "pair").makespan_s == pytest.approx(26.6e-6)


@pytest.mark.parametrize(
    "content",
    [
        "time_us,src,dst,bytes\n12.5,0,1,1024\n",
        "\ufeffMy writes\r\n\r\nTime (µs);SRC;DST;Bytes\r\n12,5;0;1;1024\r\n;;;\r\n",
        "Café\r\nTime (µs),src,dst,bytes\r\n12.5,0,1,1024\r\n".encode("cp1252"),
        "time_us\tsrc\tdst\tbytes\n12.5\t0\t1\t1024\n".encode("utf-16-le"),
    ],
)
def test_eidolons_however_they_were_saved(tmp_path, content):
    writes = el.simulate(saved(tmp_path, content), "pair").writes
    assert writes[["issued_s", "bytes"]].to_numpy().tolist() == [[12.5e-6, 1024]]


ALIASES = "format: eidola-profile/1\na0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 38)
)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HANDOFF.replace("10us", "10"), "line 4.*needs a unit"),
        (HANDOFF.replace("duration: 5us", "duration: 5us, duration: 6us"), "line 8.*twice"),
        (HANDOFF.replace("duration: 5us", "duraton: 5us"), "line 8.*Did you mean duration"),
        (HANDOFF.replace("/1", "/99"), "newer|version"),
        (HANDOFF[:-8], "line"),
        (gzip.compress(HANDOFF.encode(), mtime=0)[:-20], "cut off"),
        ("", "empty"),
        ("time_us,src,dst\n# a comment\n#DIV/0!,0,1\n", "line 3"),
        ("time_us,src,dst\n1,0,1\n-2,0,1\n", "line 3"),
        ("time_us,src,dst\n1,0,1\n2,0,7\n", "line 3"),
        ("time_us,src,dst,flag\n1,0,1,a\n2,0,1,a\0b\n", "line 3: .* NUL"),
        pytest.param("time_us,src,dst\n1,0,1\n" + "\0" * 99, "line 3: .* NUL", id="padded by a crash"),
        (HANDOFF.replace("10us", "10us\0"), "line 4: .* NUL"),
        ('{"format": "eidola-profile/1",\n // mine\n "gpus": {"0": []}}', "line 2, column 2: JSON has no comments"),
        ('/* mine */ {"format": "eidola-profile/1", "gpus": {}}', "line 1, column 1: JSON has no comments"),
        pytest.param("gpus: " + "[" * 5000, "nest", id="nesting"),
        pytest.param("gpus:\n" + "- " * 41 + "x", "line 2: nested deeper than the limit of 40", id="41 levels"),
        pytest.param("gpus: &all [*all]", "aliases expand", id="an alias in its anchor"),
        pytest.param(ALIASES, "alias", id="aliases"),
    ],
)
def test_a_bad_file_names_the_place_and_the_cause(tmp_path, content, cause):
    with pytest.raises(el.InputError, match=f"file.*({cause})"):
        el.simulate(saved(tmp_path, content), "pair")


def test_aliases_and_merged_keys_stand_for_their_anchors(tmp_path):
    phases = "[&one {op: compute, duration: 1us}, *one, {<<: *one, duration: 5us}]"
    content = f"format: eidola-profile/2\ngpus:\n  0: {phases}"
    assert el.simulate(saved(tmp_path, content), "pair").makespan_s == pytest.approx(7e-6)


def test_gzip_that_unpacks_beyond_reason_is_refused(tmp_path):
    with pytest.raises(el.InputError, match="unpack"):
        el.load_profile(saved(tmp_path, gzip.compress(b" " * 2**24) * 6))


MACHINE = el.load_topology("mi210")


def as_work(path):
    el.simulate(path, MACHINE).to_dict()


def as_machine(path):
    el.simulate("all_reduce:bytes=1MB", path)


def as_annotations(path):
    el.simulate(el.load_profile(ROOT / "traces/synthetic_ddp/rank0.json", annotations=path), MACHINE)


def as_log(path):
    el.bench("all_reduce", "switch:gpus=4", log=path)


KINETO = (
    Kineto(0, 2)
    .kernel("gemm", 0, 5)
    .collective("allreduce", 100, 5, 9, stream=20)
    .add("cuda_runtime", "cudaDeviceSynchronize", 1, 14)
)
GRAPH = nx.Graph([(0, 1, {"bandwidth": 1e11, "latency": "1us"})])
FORMATS = {
    "profile": (as_work, (ROOT / "traces/fused_gemv.yaml").read_bytes()),
    "eidolons": (as_work, (ROOT / "traces/eidolons.csv").read_bytes()),
    "kineto": (as_work, KINETO.text.encode()),
    "chakra.0.et": (as_work, chakra_node(0, 4, 10) + chakra_node(1, 7, after=[0], comm_type=0, comm_size=64)),
    "iris": (as_work, iris(0, [(0, 0, 1), (1, 500, 1)]).encode()),
    "nsys": (as_work, NSYS.encode()),
    "rocprof": (as_work, ROCPROF.encode()),
    "annotations": (as_annotations, (ROOT / "traces/synthetic_ddp_annotations.yml").read_bytes()),
    "topology": (as_machine, (ROOT / "topologies/mi210.yaml").read_bytes()),
    "smi": (as_machine, b"\tGPU0\tGPU1\tGPU2\nGPU0\tX\tNV4\tSYS\nGPU1\tNV4\tX\tPIX\nGPU2\tSYS\tPIX\tX\n"),
    "astra": (as_machine, b"topology: [Ring]\nnpus_count: [4]\nbandwidth: [50]\nlatency: [500]\n"),
    "graphml": (as_machine, "\n".join(nx.generate_graphml(GRAPH)).encode()),
    "log": (as_log, b"".join((ROOT / "traces/synthetic_all_reduce.log").read_bytes().splitlines(keepends=True)[:12])),
    "result": (lambda path: el.load_result(path).to_dict(), None),
}
SPLICES = st.sampled_from(
    [b"", b"-", b"0", b"9", b"null", b"nan", b"1e999", b"[]", b"{}", b'"', b",", b":", b"\n", b"\xff", b"x"]
)


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_gives_a_result_or_our_own_error(tmp_path, name):
    use, content = FORMATS[name]
    if content is None:
        el.simulate("handoff", "pair").save(tmp_path / name)
        content = (tmp_path / name).read_bytes()

    @settings(derandomize=True, deadline=None, database=None, max_examples=60 * ROUNDS)
    @given(st.integers(0, len(content)), st.sampled_from([0, 1, 1, 2, 3, 5, 8, 40, 10**6]), SPLICES)
    def mutate(place, removed, added):
        with contextlib.suppress(el.EidolaError):
            use(saved(tmp_path, content[:place] + added + content[place + removed :], name))

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        use(saved(tmp_path, content, name))
        mutate()


@pytest.mark.parametrize("name", ["saved.yaml", "saved.json", "saved.json.gz"])
def test_a_profile_is_the_same_after_saving(tmp_path, name):
    work = el.workloads.gemv_allreduce(workgroups=3, tile=512, jitter=0.1).then(el.workloads.all_to_all(spread=0.5))
    profile = work.build(el.load_topology("mi210"))
    profile.save(tmp_path / name)
    assert el.simulate(tmp_path / name, "mi210").phases.equals(el.simulate(profile, "mi210").phases)


def test_a_saved_result_opens_whole_and_holds_no_pickle(tmp_path):
    work = el.workloads.gemv_allreduce(workgroups=3, jitter=0.1).then(el.workloads.all_reduce(skew="3us"))
    result = el.simulate(work, "mi210", "monitor:entries=2", seed=7)
    result.save(tmp_path / "run.eidola")
    opened = el.load_result(tmp_path / "run.eidola")
    assert opened.to_dict() == result.to_dict()
    for table in ("gpus", "phases", "workgroups", "writes", "links", "collectives", "critical_path"):
        assert getattr(opened, table).equals(getattr(result, table)), table
    assert el.simulate(opened.profile, opened.topology, opened.sync, seed=opened.seed).makespan_s == result.makespan_s
    assert opened.plot.timeline().collections
    with zipfile.ZipFile(tmp_path / "run.eidola") as archive:
        assert not any(b"'|O'" in archive.read(each)[:128] for each in archive.namelist())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    path = saved(tmp_path, "old")
    monkeypatch.setattr("os.replace", full)
    with pytest.raises(el.InputError, match="No space"):
        el.load_topology("pair").save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_exports(tmp_path):
    result = el.simulate(
        Profile({0: [Compute("10us", name="=1+1"), Write(1, "1MB", "go")], 1: [Wait("go")]}), "pair", "ideal"
    )
    result.save_csv(tmp_path)
    with (tmp_path / "phases.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["name"] == "'=1+1"
    result.save_chrome_trace(tmp_path / "run.json")
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    assert [(row["ts"], row["dur"]) for row in events if row["name"] == "=1+1"] == [(0, 10)]
    assert [(row["ph"], row["pid"]) for row in events if row["ph"] in "sf"] == [("s", 0), ("f", 1)]


def test_eidolons_beside_a_live_gpu():
    work = Profile({0: [Wait("tile", 3)]}).alongside(el.load_profile(ROOT / "traces/eidolons.csv"))
    result = el.simulate(work, "full_mesh:gpus=4,bandwidth=65.536GB/s,latency=1us", "ideal")
    assert result.gpus.finish_s[0] == pytest.approx(40e-6 + 1e-6 + 1e-6)
