"""A run in plain sentences."""

from __future__ import annotations

from collections import Counter

import numpy as np

from eidola_lite.display.names import gpu_names
from eidola_lite.errors import counted, listed
from eidola_lite.profiles.phases.compute import LATE_START
from eidola_lite.results.columns import rows_of
from eidola_lite.results.finished import FinishedRun
from eidola_lite.results.gpu_time import USES
from eidola_lite.results.link_events import about_changes, about_queues
from eidola_lite.results.requests import about_requests, has_requests
from eidola_lite.units import PS, picoseconds, show_size, show_time

MEANINGS = {
    "launch": "starting kernels and collectives",
    "compute": "computing",
    "memory": "reading and writing memory",
    "latency": "crossing links, and acting on each step",
    "bandwidth": "pushing bytes through links",
    "contention": "sharing links, memory or slots with other work",
    "sync": "noticing flags that had landed",
}
_USES_IN_WORDS = dict(
    zip(USES, ["computing", "communicating", "waiting for a peer", "launching", "with nothing to do"])
)
_TIE = 0.95
"""A culprit with the same fault as the first, and at least this share of its cost, is named with it."""


def explain(run: FinishedRun) -> str:
    if not run.makespan_s:
        return "The run took no time: none of its phases has a duration."
    if has_requests(run):  # the phases are whole iterations, so the critical path would only say that they compute
        return " ".join(filter(None, [about_requests(run), about_changes(run)]))
    sentences = (
        _whole_answer,
        _against_roofline,
        _first_culprit,
        _bubble,
        _leading_term,
        _where_time_went,
        _busiest_link,
        about_queues,
        about_changes,
        _blameless_waiting,
        _exposure,
    )
    return " ".join(filter(None, (sentence(run) for sentence in sentences)))


def in_words(run: FinishedRun, term: str) -> str:
    """A term as a sentence names it: `idle` is the host, a late start, or the wait for writes at set times."""
    if term != "idle" or not run.breakdown_s["idle"]:
        return term
    path, phases = run.record.table("path"), run.record.table("phases")
    lengths = (path["end"] - path["start"]) * (path["term"] == "idle")
    resumed = lengths.argmax() + np.argmin(lengths[lengths.argmax() :])  # the first work after the longest pause
    ops = phases["op"][(phases["gpu"] == path["gpu"][resumed]) & (phases["stream"] == path["stream"][resumed])]
    if set(ops) == {"write"}:
        return "the traffic's schedule"
    # The idle time of a chain that nearly ties does not name its cause, so the host must also have phases.
    is_host = (phases["op"] == "idle") & (phases["name"] != LATE_START) & (phases["end"] > phases["start"])
    is_mostly_late = 2 * lengths[path["what"] == LATE_START].sum() > lengths.sum()
    return "the host" if is_host.any() and not is_mostly_late else LATE_START


def workgroup_times(run: FinishedRun) -> dict[str, int]:
    """The picoseconds of the critical path in which the rate of one workgroup's stores, or its loads, was the limit."""
    path = run.record.table("path")
    path = rows_of(path, path["term"] == "bandwidth")
    lengths, causes = path["end"] - path["start"], path["what"].astype(str)
    return {
        kind: int(lengths[np.char.endswith(causes, f"the workgroup's {kind}s")].sum()) for kind in ("store", "load")
    }


def binding_workgroup_rate(run: FinishedRun) -> str:
    """The workgroup's rate in words, if it and no link makes most of the term `bandwidth`. Otherwise empty."""
    times = Counter(workgroup_times(run))
    return (
        f"a workgroup's {times.most_common(1)[0][0]} rate"
        if 2 * times.total() > run.breakdown_s["bandwidth"] * PS
        else ""
    )


def _whole_answer(run: FinishedRun) -> str:
    """The prefill and the later tokens of an answer are bound by different things."""
    metrics = run.metrics
    if "first_token_s" not in metrics or metrics.get("total_s") != run.makespan_s or not metrics["token_s"]:
        return ""
    later = Counter(run.breakdown_after(picoseconds(metrics["first_token_s"])))
    shares = [f"{term} {time / later.total():.0%}" for term, time in later.most_common(3) if time]
    return (
        f"The first token came after {show_time(metrics['first_token_s'])}. The later ones took "
        f"{1 - metrics['first_token_s'] / metrics['total_s']:.0%} of the run, and their time is "
        f"{', '.join(shares)}."
    )


def _against_roofline(run: FinishedRun) -> str:
    took = f"The run took {show_time(run.makespan_s)}"
    if run.makespan_s > 1000 * run.roofline_s:  # a bound so far off says nothing
        return f"{took}."
    ratio = run.makespan_s / run.roofline_s
    return f"{took}, {ratio:,.2f} times the roofline bound of {show_time(run.roofline_s)}."


def _bubble(run: FinishedRun) -> str:
    """A step knows its bubble. Other GPUs take turns where the path computes far more than any one of them does."""
    if (share := run.metrics.get("bubble")) is not None:
        words = f"The pipeline's bubble, in which a stage has to wait for the others, is {share:.1%} of the step."
        return words if share >= 0.02 else ""
    time = run.gpu_time
    computing = time.by_use["computing"][time.has_work] / (run.makespan_s * PS)
    busy = computing + time.by_use["communicating"][time.has_work] / (run.makespan_s * PS)
    on_path = sum(run.breakdown_s[term] for term in ("compute", "memory")) / run.makespan_s
    if len(busy) < 2 or busy.mean() > 0.6 or on_path < max(1.5 * computing.max(), 0.6):
        return ""
    part = "Most" if busy.mean() < 0.5 else "Much"
    return f"{part} of it is a bubble: the GPUs take turns, and each is busy for only {busy.mean():.0%} of the time."


def _leading_term(run: FinishedRun) -> str:
    (first, most), (second, next_most) = Counter(run.breakdown_s).most_common(2)
    name = in_words(run, first) if first == "idle" else f"{first} ({MEANINGS[first]})"
    if first == "bandwidth" and (rate := binding_workgroup_rate(run)):
        name = f"bandwidth ({rate}, not a link)"
    sentence = f"The leading term is {name}, with {most / run.makespan_s:.0%} of the critical path"
    if next_most >= 0.005 * run.makespan_s:
        sentence += f"; {in_words(run, second)} follows with {next_most / run.makespan_s:.0%}"
    return f"{sentence}."


def _where_time_went(run: FinishedRun) -> str:
    time = run.gpu_time
    shares = Counter({use: time.by_use[use][time.has_work].mean() / (run.makespan_s * PS) for use in USES})
    parts = [f"{share:.0%} {_USES_IN_WORDS[use]}" for use, share in shares.most_common(3) if share >= 0.02]
    if len(parts) < 2 or time.has_work.sum() < 2:
        return ""
    return f"The GPUs' time went {', '.join(parts[:-1])} and {parts[-1]}."


def _busiest_link(run: FinishedRun) -> str:
    links = run.links
    if not links["bytes"].any():
        return "No data crossed a link."
    use = links["utilization"]
    ties = np.flatnonzero(use >= use.max() * 0.999)
    ends = [links[end][ties[0]] for end in ("src", "dst")]
    src, dst = (end if isinstance(end, str) else f"GPU {end}" for end in ends)
    alike = f", as did {len(ties) - 1:,} more" if len(ties) > 1 else ""
    return (
        f"The busiest link, from {src} to {dst}, carried {show_size(links['bytes'][ties[0]])}, "
        f"{_percent(use[ties[0]])} of what it could{alike}."
    )


def _percent(share: float) -> str:
    return "under 1%" if share < 0.005 else f"{share:.0%}"


def _first_culprit(run: FinishedRun) -> str:
    if not run.culprits:
        return ""
    first = run.culprits[0]
    alike = [each for each in run.culprits if each.fault == first.fault and each.cost_s >= _TIE * first.cost_s]
    if first.link:
        noun, names = "the link", listed([each.link for each in alike], 3)
    else:
        noun, names = "GPU", _named(run, sorted(each.gpu for each in alike))
    cost_s, others = sum(each.cost_s for each in alike), len(run.culprits) - len(alike)
    who = f"culprit is {noun} {names}, which" if len(alike) == 1 else f"culprits are {noun}s {names}, each of which"
    rest = f" The run has {counted(others, 'more culprit')}." if others else ""
    return (
        f"The {'first ' if others else ''}{who} {first.fault}. "
        f"That cost {show_time(cost_s)}, or {cost_s / run.makespan_s:.1%} of the run.{rest}"
    )


def _named(run: FinishedRun, gpus: list[int]) -> str:
    titles = [f" ({role.title})" for role in run.profile.plain_roles if role.title and sorted(role.gpus) == gpus]
    return "".join([gpu_names(gpus, 4, " to "), *titles])


def _blameless_waiting(run: FinishedRun) -> str:
    """Waiting may be nobody's fault: a bubble, even noise, or the wait for a GPU whose work no other has."""
    time = run.gpu_time
    if run.culprits or time.mean_s(time.by_use["waiting"]) < 0.02 * run.makespan_s:
        return ""
    if "bubble" not in run.metrics and (share := time.blame.max() / max(time.blame.sum(), 1)) > 0.5:
        gpu = run.network.gpus[time.blame.argmax()]
        if _has_work_of_its_own(run, gpu):
            return f"The others waited most for GPU {gpu}, whose work is unlike theirs: {share:.0%} of all waiting."
    return "No GPU or link held the run up beyond its peers."


def _has_work_of_its_own(run: FinishedRun, gpu: int) -> bool:
    """Whether no other GPU has as many phases of each kind."""
    phases = run.record.table("phases")
    counts = np.array([np.bincount(phases["gpu"], phases["op"] == op) for op in ("compute", "write", "wait")]).T
    is_played = np.bincount(phases["gpu"]) > 0
    return int((counts[is_played] == counts[gpu]).all(axis=1).sum()) == 1


def _exposure(run: FinishedRun) -> str:
    time = run.gpu_time
    exposed_s, hidden_s = time.mean_s(time.by_use["communicating"]), time.mean_s(time.hidden)
    if not exposed_s + hidden_s:
        return ""
    exposed, hidden = (show_time(time_s) if time_s else "none" for time_s in (exposed_s, hidden_s))
    by_kind = [time_s for name, time_s in run.metrics.items() if name.startswith("exposed_")]
    is_more_than_a_step = bool(by_kind) and abs(sum(by_kind) - exposed_s) > 0.001 * exposed_s
    scope = " That is of the whole run, and the metrics are of one step in it." if is_more_than_a_step else ""
    return (
        f"On the average GPU, communication was under way for {show_time(exposed_s + hidden_s)}: "
        f"{exposed} of it exposed, and {hidden} hidden behind its own work.{scope}"
    )
