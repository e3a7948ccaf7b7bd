"""Eidolon CSVs in cycles and with addresses, read and written."""

import csv

import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.profiles import Channel, Wait, Write
from eidola_lite.profiles.phases.base import changed

AT_2_GHZ = el.load_topology("pair", accelerator=el.load_accelerator("H100:clock_hz=2e9"))


@pytest.fixture
def file(tmp_path):
    def with_text(text):
        (tmp_path / "writes.csv").write_text(text)
        return tmp_path / "writes.csv"

    return with_text


@pytest.mark.parametrize(
    "text",
    [
        "time_cycles,src,dst\n3000,1,0\n",
        "cycle,src,dst\n3000,1,0\n",
        'Time (cycles),src,dst\n"3,000",1,0\n',
        "time,src,dst\n3000 cycles,1,0\n",
    ],
)
def test_cycles_are_those_of_the_machines_clock_or_of_the_key(file, text):
    def issued_s(**keys):
        return el.simulate(el.load_profile(file(text), **keys), AT_2_GHZ).writes.issued_s[0]

    assert [issued_s(), issued_s(clock="1GHz"), issued_s(delay_writes="1us")] == approx([1.5e-6, 3e-6, 2.5e-6])


def test_cycles_need_a_clock(file):
    with pytest.raises(el.InputError, match=r"writes\.csv: line 2: .*GH200, has no known clock.*clock=1\.7GHz"):
        el.simulate(file("cycles,src,dst\n3000,1,0\n"), "pair:accelerator=GH200")


def test_an_address_is_a_flag_however_it_is_spelled(file):
    writes = file(
        "cycles,src,dst,bytes,address\n2000,1,0,0,0x1000\n4000,1,0,0,4096\n6000,1,0,0,0X00001000\n9000,1,0,0,0x8\n"
    )
    work = el.Profile({0: [Wait("0x1000", count=3)]}).alongside(el.load_profile(writes))
    assert el.simulate(work, AT_2_GHZ, "ideal").gpus.finish_s[0] == approx(3e-6 + 1e-6)
    with pytest.raises(el.InputError, match="line 2: address must be a number"):
        el.load_profile(file("cycles,src,dst,address\n1,1,0,ready\n"))


def test_an_isolated_runs_writes_are_saved_in_cycles(cli, tmp_path):
    AT_2_GHZ.save(tmp_path / "machine.yaml")
    out = tmp_path / "writes.csv"
    outcome = cli("convert", "handoff", "-t", tmp_path / "machine.yaml", "--isolate", 1, "--out", out)
    assert outcome.code == 0, outcome.err
    # GPU 0 computes for 10 us, and then writes.
    assert list(csv.reader(out.read_text().splitlines())) == [
        ["time_cycles", "src", "dst", "bytes", "flag", "stream"],
        ["20000", "0", "1", "1000000", "ready", "main"],
    ]
    live = el.Profile({1: el.load_profile("handoff").gpus[1]})
    assert el.simulate(live.alongside(el.load_profile(out)), AT_2_GHZ, "ideal").makespan_s == approx(26e-6)


@pytest.mark.parametrize(
    ("work", "machine"), [("flag_allreduce", "dgx-h100:gpus_per_node=4"), ("all_reduce:bytes=1MiB", "mi210")]
)
def test_a_replay_keeps_what_the_device_and_the_library_did(tmp_path, work, machine):
    result = el.simulate(work, machine, "ideal", expand=True)
    isolated = el.isolate(result, gpu=1)
    isolated.save(tmp_path / "writes.csv")
    replay = el.Profile({1: isolated.gpus[1]}).alongside(el.load_profile(tmp_path / "writes.csv"))
    assert el.simulate(replay, machine, "ideal").gpus.finish_s[1] == approx(result.gpus.finish_s[1], abs=1e-9)


def test_every_setting_of_a_write_has_its_column(tmp_path):
    writes = [
        Write(1, 8, "a", at="1us", add=-2, channel=Channel(0.634, "1.234GB/s", "1.234ns")),
        Write("1+2", 64, "a", at="2us", set=0, multicast=True),
        Write(2, at="3us"),
    ]
    el.Profile({0: writes}).save(tmp_path / "writes.csv")
    read = el.load_profile(tmp_path / "writes.csv").gpus[0]["main"]
    assert [changed(each, name=None) for each in read] == writes


def test_a_whole_number_may_have_a_point(file):
    writes = el.load_profile(file("time_us,src,dst,flag,add\n1,0,1,a,20.0\n2,0,1,a,\n")).gpus[0]["main"]
    assert [each.add for each in writes] == [20, 1]


def test_a_channels_columns_slow_a_write(file):
    writes = file("time_us;src;dst;bytes;Channel efficiency;Channel latency (us)\n0;0;1;1000000;0,5;3\n")
    assert el.simulate(writes, "pair").makespan_s == approx(10e-6 / 0.5 + 1e-6 + 3e-6)
