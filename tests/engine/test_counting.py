"""Answers whose tokens are counted, against the same with every token played."""

import pytest

import eidola_lite as el
from eidola_lite.results.notes import code_of

ANSWER = "llm_inference:layers=2,prompt=64,output=8"
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("keys", "machine", "room"),
    [
        ("", "dgx-h100", 1e-9),
        (",all_reduce=library,stragglers=2@1.3", "dgx-h100", 1e-6),
        (",model=mixtral-8x7b,tensor=2,expert=4,batch=4,expert_skew=0.5", "dgx-h100", 0.02),
        (",tensor=2,all_reduce=library", "dgx-h100:gpus_per_node=2,switching=packets", 1e-3),
    ],
)
def test_counted_tokens_add_up_as_played_ones_do(keys, machine, room):
    counted, played = (el.simulate(ANSWER + keys, machine, tolerance=each) for each in (None, 0))
    assert (played.phases.name == "sampling").sum() == 8 * len(played.gpus)
    assert len(counted.phases) < len(played.phases) == counted.profile.phase_count
    assert counted.makespan_s == counted.metrics["total_s"] == pytest.approx(played.makespan_s, rel=room / 2)
    assert counted.run.totals == pytest.approx(played.run.totals, rel=2 * room)
    assert counted.breakdown_s == pytest.approx(played.breakdown_s, abs=room * played.makespan_s)
    assert counted.links.bytes.tolist() == pytest.approx(played.links.bytes.tolist())
    assert counted.writes.bytes.sum() == pytest.approx(played.bytes_sent)
    assert counted.writes.landed_s.max() <= counted.makespan_s
    assert ["counted" in map(code_of, each.warnings) for each in (counted, played)] == [True, False]


def test_the_cache_grows_as_if_each_token_had_its_own_length():
    def attention_bytes(prompt, output):
        phases = el.simulate(f"llm_inference:layers=1,tensor=1,prompt={prompt},output={output}", "dgx-h100").phases
        return phases.bytes[phases.name == "attention"].iloc[1:].sum()

    assert attention_bytes(100, 8) == pytest.approx(sum(attention_bytes(100 + done, 2) for done in range(7)))


def test_the_faster_machine_has_the_shorter_makespan():
    # The H200 has the H100's FLOPs and more bandwidth, so it wins only on the later tokens.
    slow, fast = (el.simulate("llm_inference:layers=8,tensor=1,output=512", each) for each in ("H100", "H200"))
    assert fast.makespan_s < 0.9 * slow.makespan_s
    assert slow.makespan_s > 511 * 8 * 0.436e9 / 3350e9  # each token reads every layer's weights


def test_every_token_is_played_where_one_cannot_stand_for_the_others():
    alone = el.simulate(ANSWER, "dgx-h100")
    assert el.simulate(f"{ANSWER},repeat=2", "dgx-h100").makespan_s == pytest.approx(2 * alone.makespan_s, rel=0.01)
    late_cut = f"dgx-h100:cut_links=0-nvswitch@{0.9 * alone.makespan_s}s..{1.9 * alone.makespan_s}s"
    assert el.simulate(ANSWER, late_cut).makespan_s == pytest.approx(2 * alone.makespan_s, rel=0.05)
    simulation = el.Simulation(ANSWER, "dgx-h100")
    simulation.run(until=0.9 * alone.makespan_s)
    assert simulation.run().makespan_s == pytest.approx(alone.makespan_s)


def test_a_saved_answer_runs_again_as_it_was(tmp_path):
    result = el.simulate(f"{ANSWER},jitter=0.1", "dgx-h100")
    result.save(tmp_path / "answer.eidola")
    loaded = el.load_result(tmp_path / "answer.eidola")
    assert loaded.explain() == result.explain()
    assert el.simulate(loaded.profile, loaded.topology).makespan_s == result.makespan_s
    result.profile.save(tmp_path / "answer.json")
    assert el.simulate(tmp_path / "answer.json", "dgx-h100").makespan_s == pytest.approx(result.makespan_s, rel=0.01)
