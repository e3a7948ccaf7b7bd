import itertools

import pytest

import eidola_lite as el
from eidola_lite.profiles import Compute, Kernel, Profile, Wait, Write
from eidola_lite.sync.naming import load_policy, load_stored_policy
from eidola_lite.sync.policy import treats_gpus_alike


def waiting(sync, waits, writes):
    """On `pair`, where a flag of no bytes lands 1 us after it is written, and a read takes 400 ns."""
    streams = {f"s{number}": [wait] for number, wait in enumerate(waits)}
    return el.simulate(Profile({0: [Write(1, 0, flag, at=at) for flag, at in writes], 1: streams}), "pair", sync)


def resumes_us(result):
    return [round(end * 1e6, 6) for end in result.phases.query("op == 'wait'").end_s]


class Sleepy(el.sync.Polling):
    def __init__(self, nap="1us"):
        self.nap = nap

    def sleeps(self):
        return [0, self.nap]


@pytest.mark.parametrize(
    ("sync", "reads", "resume_us"),
    [
        ("spin", 26, 10.4),  # the read at 10 us sees the write that lands then
        ("spin:interval=3us", 5, 12.4),
        ("monitor:wake_latency=1us", 2, 11.4),
        ("hybrid:spin_for=20us", 26, 10.4),
        ("sleepy:nap=2us", 6, 10.4),  # reads at 0, 0.4, 2.8, 5.2, 7.6 and 10 us
    ],
)
def test_reads_and_resume_for_a_flag_at_10_us(sync, reads, resume_us):
    result = waiting(sync, [Wait("go")], [("go", "9us")])
    assert (result.poll_reads, resumes_us(result)) == (reads, [resume_us])


def test_a_hybrid_stops_spinning():
    short, long = (waiting("hybrid:spin_for=2us", [Wait("go")], [("go", at)]) for at in ("9us", "900us"))
    assert short.poll_reads == long.poll_reads <= 7
    assert resumes_us(short) == [10.45]


def test_reads_count_every_waiter():
    assert waiting("spin", [Wait("go", waiters=64)], [("go", "9us")]).poll_reads == 26 * 64


def test_a_full_table_falls_back():
    result = waiting("monitor:entries=1", [Wait("a"), Wait("b")], [("a", "9us"), ("b", "9us")])
    assert (result.overflows, result.wakeups, result.poll_reads) == (1, 1, 2 + 26)


def test_wake_one_takes_turns():
    result = waiting("monitor:wake=one,wake_latency=100ns", [Wait("go")] * 3, [("go", "9us")])
    assert resumes_us(result) == [10.5, 11, 11.5]


def test_watching_a_line_wakes_for_a_neighbour():
    result = waiting("monitor:watch_line=true", [Wait("a")], [("b", "2us"), ("b", "4us"), ("a", "9us")])
    assert (result.wakeups, result.spurious_wakeups, result.poll_reads) == (3, 2, 4)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [("moniter", "Did you mean monitor"), ("spin:intervall=1us", "Did you mean interval"), ("spin:interval=5", "unit")],
)
def test_a_bad_spec_says_why(spec, cause):
    with pytest.raises(el.InputError, match=cause):
        el.simulate("handoff", "pair", spec)


def test_a_policy_for_some_flags():
    result = waiting("selective:policy=ideal,flags=a*", [Wait("a1"), Wait("b")], [("a1", "9us"), ("b", "9us")])
    assert (result.poll_reads, resumes_us(result)) == (26, [10, 10.4])


def test_a_policy_for_some_gpus_counts_their_collectives_too():
    result = el.simulate("all_reduce:bytes=1MB", "switch:gpus=4", el.sync.Selective("monitor", gpus=[1, 2]))
    spinning = el.simulate("all_reduce:bytes=1MB", "switch:gpus=4").gpus.poll_reads[0]
    assert result.gpus.poll_reads.tolist() == [spinning, 2, 2, spinning]


@pytest.mark.parametrize(("chosen", "cause"), [("gpus=5", "no GPU 5"), ("flags=redy", "no flag.*redy.*ready")])
def test_a_policy_for_nothing_is_refused(chosen, cause):
    with pytest.raises(el.InputError, match=cause):
        el.simulate("handoff", "pair", f"selective:policy=monitor,{chosen}")


def test_policies_within_policies_keep_their_specs():
    small_table = el.sync.Monitor(entries=2, fallback="backoff:initial=1us,cap=2us")
    policy = el.sync.Selective("ideal", gpus=0, otherwise=el.sync.Selective(small_table, flags=["a", "b*"]))
    assert load_policy(str(policy)) == policy


def test_a_policy_treats_gpus_alike_unless_it_names_some_or_has_a_wait_of_its_own():
    alike = ["spin", "backoff", "ideal", "hybrid", "selective:policy=monitor,flags=a", "sleepy"]
    unlike = ["selective:policy=monitor,gpus=0", Watcher(), el.sync.Monitor(entries=1, fallback=Watcher())]
    unlike.append(el.sync.Selective(Watcher(), flags="a"))
    assert [spec for spec in alike + unlike if treats_gpus_alike(load_policy(spec))] == alike


class Watcher(el.sync.Ideal):
    def __init__(self):
        self.__dict__["seen"] = []

    def wait(self, waiter):
        self.seen.append((waiter.gpu, waiter.workgroup, waiter.flag, waiter.random.random()))
        yield waiter.until_reached()


def watched(work, seed=0):
    watcher = Watcher()
    el.simulate(work, "pair", watcher, seed=seed)
    return watcher.seen


def test_a_policy_sees_who_waits_and_the_flag_as_written():
    once = Profile({0: [Write(1, flag="go")], 1: [Kernel([[Wait("go")]] * 2), Wait("go")]})
    assert [seen[:3] for seen in watched(once.repeat(2))] == [(1, 0, "go"), (1, 1, "go"), (1, None, "go")] * 2


def test_each_wait_draws_by_the_seed_alone():
    waits = [Wait("go"), Wait("go")]
    work = Profile({0: [Write([0, 1], flag="go")], 1: waits})
    busier = Profile({0: [Write([0, 1], flag="go"), *waits], 1: waits})
    assert watched(work) == [seen for seen in watched(busier) if seen[0] == 1]
    assert len({seen[3] for seen in watched(busier) + watched(busier, seed=1)}) == 8


class Forecaster(el.sync.Spin):
    """Sleeps for as long as the last wait for this flag took, and then spins."""

    def wait(self, waiter):
        began = waiter.now
        yield waiter.until(began + waiter.shared.get(waiter.flag, 0))
        yield from super().wait(waiter)
        waiter.shared[waiter.flag] = waiter.now - began - 2 * waiter.read_latency


def test_a_policy_learns_within_a_run_and_starts_afresh_in_the_next():
    work = Profile({0: [Write(1, 0, "go", at=at) for at in ("9us", "19.4us")], 1: [Wait("go"), Wait("go", 2)]})
    policy = Forecaster()
    for _ in range(2):
        assert el.simulate(work, "pair", policy).phases.query("op == 'wait'").poll_reads.tolist() == [26, 2]


class Hasty(el.sync.Ideal):
    def wait(self, waiter):
        yield waiter.until(waiter.now + 1_000_000)


def test_resuming_before_the_flag_has_landed_is_an_error():
    with pytest.raises(el.InputError, match=r"GPU 1.*hasty resumed before flag 'ready'"):
        el.simulate("handoff", "pair", Hasty())


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("spin:interval=0ns", "above zero"),
        ("backoff:factor=0.9", "factor of at least 1"),
        ("backoff:initial=0ns", "0 < initial"),
        ("backoff:initial=257ns", "initial <= cap"),
        ("monitor:fallback=backoff", "without a limit on entries"),
        ("monitor:switch_cost=2us", "without yield_slot"),
        ("selective:policy=ideal", "give the gpus or the flags"),
        ("polling", "unknown policy"),
        ("no_such_module.Doze", "cannot import"),
        ("math.pi", "has no Policy named 'pi'"),
        ("fractions.Fraction", "has no Policy named"),
        (5, "must be a spec"),
    ],
)
def test_a_policy_that_makes_no_sense_is_refused(spec, cause):
    with pytest.raises(el.InputError, match=cause):
        load_policy(spec)


def test_a_users_class_gets_typed_settings_and_is_found_by_class_or_module():
    naps = [load_policy(f"sleepy:nap={nap}").nap for nap in ("2", "2.5", "2us", "True", "false")]
    assert [(nap, type(nap)) for nap in naps] == [(2, int), (2.5, float), ("2us", str), (True, bool), (False, bool)]
    assert type(load_policy(Sleepy)) is type(load_policy(f"{__name__}.Sleepy")) is Sleepy


def test_a_stored_spec_imports_nothing_and_stays_text_unless_it_holds_all_settings():
    specs = ["backoff:cap=1us", "sleepy", f"{__name__}.Hasty", "unheard_of"]
    assert [load_stored_policy(spec) for spec in specs] == [el.sync.Backoff(cap="1us"), *specs[1:]]


@pytest.mark.parametrize(
    "spec", ["spin:interval=50ns", "backoff:initial=1us,factor=1.0,cap=1us", "hybrid:watch_line=true,spin_for=1us"]
)
def test_a_policy_prints_as_its_spec(spec):
    assert str(load_policy(spec)) == spec


@pytest.mark.parametrize(
    ("spec", "reads"),
    [
        # Reads take 400 ps here, and the flag lands after 0, 1, 400, 401 and 9,000.
        ("ideal", [0] * 5),
        ("spin", [1, 2, 2, 3, 24]),
        ("monitor", [1, 2, 2, 2, 2]),
        ("hybrid:spin_for=1ns", [1, 2, 2, 3, 5]),
        ("backoff:initial=1ns,factor=1,cap=5ns", [1, 2, 2, 2, 8]),
        ("selective:policy=spin,flags=a,otherwise=monitor", [1, 2, 2, 2, 2]),
    ],
)
def test_the_reads_of_a_wait_that_is_not_played(spec, reads):
    assert [load_policy(spec).reads_in(duration, 400) for duration in (0, 1, 400, 401, 9000)] == reads


@pytest.mark.parametrize(
    ("sleeps", "cause"), [([], "must give 1 to"), (itertools.repeat(0), "1 to"), ([0], "without end")]
)
def test_sleeps_that_make_no_loop_are_refused(sleeps, cause):
    policy = Sleepy()
    policy.sleeps = lambda: sleeps
    with pytest.raises(el.InputError, match=cause):
        policy.reads_in(1, read_latency=0)


class Courteous(el.sync.Ideal):
    """It asks for its slot even when it has one, and gives it up twice."""

    def wait(self, waiter):
        yield waiter.regain_slot()
        assert [waiter.give_up_slot(), waiter.give_up_slot()] == [waiter.workgroup is not None, False]
        yield waiter.until_reached()


def test_a_slot_is_given_up_once_and_regained_before_the_wait_ends():
    """The one slot passes to the second workgroup for 5 us, so the first cannot resume at 1 us."""
    machine = el.topology.switch(2, latency="500ns", accelerator=el.accelerators.Custom("One", compute_units=1))
    kernel = Kernel([[Wait("go"), Compute("1us")], [Compute("5us")]], launch_cost=0)
    work = Profile({0: [Write(1, 0, "go")], 1: [kernel, Wait("go")]})
    assert el.simulate(work, machine, Courteous()).makespan_s == 6e-6


def test_a_workgroup_that_gave_up_its_slot_pays_a_microsecond_by_default():
    work = Profile({0: [Write(1, 0, "go", at="9us")], 1: [Kernel([[Wait("go")]], launch_cost=0)]})
    assert resumes_us(el.simulate(work, "pair", "monitor:yield_slot=true")) == pytest.approx([10 + 0.05 + 1 + 0.4])


def test_a_class_that_is_defined_again_takes_over_its_name_unless_that_is_one_of_ours():
    type("Backoff", (el.sync.Ideal,), {"__module__": __name__})
    _, second = (type("Redefined", (el.sync.Ideal,), {"__module__": __name__}) for _ in range(2))
    assert (type(load_policy("backoff")), type(load_policy("redefined"))) == (el.sync.Backoff, second)
