"""Tells which races cannot change a result, from the lanes that took part and the code round them."""

from collections.abc import Sequence
from typing import Any

from ptxlab._tools.findings import KnownSite
from ptxlab._tools.native import W


class RaceJudge:
    """For one program. It reads code only once there is a race, and keeps its verdicts for later launches."""

    def __init__(self, sites: list[KnownSite]) -> None:
        self._sites = sites
        self._listings: dict[int, Any] = {}
        self._verdicts: dict[object, int] = {}

    def kind_of(self, finding: Any, block: Sequence[int]) -> int:
        if finding.kind != W.KIND_RACE or not any(finding.lanes):
            return int(finding.kind)
        party = finding.other if finding.other.act == W.ACT_READ else finding.found
        case = party.site, party.act == W.ACT_READ, tuple(finding.lanes), tuple(block)
        if case not in self._verdicts:
            self._verdicts[case] = self._judge(*case)
        return self._verdicts[case]

    def _judge(self, number: int, is_load: bool, lanes: Sequence[int], block: Sequence[int]) -> int:
        from ptxlab._tools import listing, rounding, unused

        site = self._sites[number]
        if id(site.function) not in self._listings:
            self._listings[id(site.function)] = listing.StepListing(site.function)
        code = self._listings[id(site.function)]
        if is_load:
            return int(W.KIND_RACE if unused.is_used(code, site.position, lanes, block) else W.KIND_UNUSED)
        return int(W.KIND_ROUNDING if rounding.stores_alike(code, site.position, lanes, block) else W.KIND_RACE)
