"""Groups whose collectives are the same but for which links they use, so that one can be played for all."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eidola_lite.collectives.bulk import BulkLayout
from eidola_lite.collectives.group import Group, Machine
from eidola_lite.collectives.layout import Layout
from eidola_lite.units import Ints


@dataclass(frozen=True, eq=False)
class AlikeGroups:
    """Groups for which every candidate layout is the same, whatever the size."""

    members: Ints
    links: list[Ints]
    """By candidate: for each member, its counterpart of each of the first member's `used_links`."""


def sort_groups(
    machine: Machine, groups: Ints, lay_out: Callable[[tuple[int, ...]], tuple[Group, list[Layout]]]
) -> list[AlikeGroups]:
    """Sort the rows of `groups`. `lay_out` is asked once for each signature, and every group is routed."""
    by_schedule: dict[tuple[object, ...], list[tuple[Ints, Ints]]] = {}
    layouts_of: dict[tuple[object, ...], list[Layout]] = {}
    found = []
    for members in _equal_rows(machine.signatures(groups)):
        group, layouts = lay_out(tuple(groups[members[0]].tolist()))
        # A bulk layout keeps too few routes to compare, and a whole machine has no other to be compared with.
        if isinstance(layouts[0], BulkLayout) or group.is_whole_machine:
            for member in members:
                own = lay_out(tuple(groups[member].tolist()))[1]
                found.append(AlikeGroups(np.array([member]), [each.used_links[None] for each in own]))
            continue
        key: tuple[object, ...] = tuple(layout.schedule_key for layout in layouts)
        layouts_of.setdefault(key, layouts)
        by_schedule.setdefault(key, []).append((members, group.ends(groups[members])[:, : _ends_in(layouts)]))
    for key, parts in by_schedule.items():
        members, ends = map(np.concatenate, zip(*parts))
        order = np.argsort(members)
        found += _by_routes(machine, members[order], ends[order], layouts_of[key])
    return sorted(found, key=lambda alike: alike.members[0])


def _ends_in(layouts: list[Layout]) -> int:
    return max(max(layout.ranks, int(layout.gate_end.max()) + 1) for layout in layouts)


def _by_routes(machine: Machine, members: Ints, ends: Ints, layouts: list[Layout]) -> list[AlikeGroups]:
    """Split groups that have the same lanes by the figures of their links, and by which lanes share a link."""
    sorts = np.append(machine.network.links.sort, -1)
    features = [machine.memory_bandwidth(ends).view(np.int64)[:, None]]
    routes = []
    for layout in layouts:
        pairs = np.unique(layout.gate_end[layout.src_gate] * ends.shape[1] + layout.gate_end[layout.dst_gate])
        src, dst = np.divmod(pairs, ends.shape[1])
        found = machine.routes(ends[:, src].ravel(), ends[:, dst].ravel())
        routes.append(links := found.links.reshape(len(members), -1))
        features += [sorts[links], _first_uses(links)]
        if found.shares is not None:
            features.append(found.shares.reshape(len(members), -1).view(np.int64))
    return [
        AlikeGroups(members[rows], [_counterparts(links[rows]) for links in routes])
        for rows in _equal_rows(np.hstack(features))
    ]


def _first_uses(links: Ints) -> Ints:
    """For each entry, the first column of its row that holds the same link."""
    order = np.argsort(links, axis=1, kind="stable")
    is_new = np.diff(np.take_along_axis(links, order, axis=1), axis=1, prepend=-2) != 0
    run_start = np.maximum.accumulate(is_new * np.arange(links.shape[1]), axis=1)
    first = np.empty_like(order)
    np.put_along_axis(first, order, np.take_along_axis(order, run_start, axis=1), axis=1)
    return first


def _counterparts(links: Ints) -> Ints:
    used, columns = np.unique(links[0], return_index=True)
    return links[:, columns[used >= 0]]


def _equal_rows(rows: Ints) -> list[Ints]:
    alike: dict[bytes, list[int]] = {}
    for number, row in enumerate(rows):
        alike.setdefault(row.tobytes(), []).append(number)
    return [np.array(numbers) for numbers in alike.values()]
