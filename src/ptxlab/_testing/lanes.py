"""Finds the toolkit, GPU and target that one test runs with, or says what is missing."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from ptxlab._errors import SetupError
from ptxlab._floors import headers, lookup, records
from ptxlab._floors.entries import Entry
from ptxlab._isa.floors import NEWEST_VERSION, TARGETS
from ptxlab._ptx.target import Target, Version
from ptxlab._testing.needs import ANY, Needs
from ptxlab._toolkit import search
from ptxlab._toolkit.card import Card
from ptxlab._toolkit.kit import Toolkit

DRIVER = "libcuda.so.1"
_USUAL = 80
_SUFFIXES = ("", "f", "a")


class Unmet(Exception):
    def __init__(self, reason: str, is_the_device: bool = False) -> None:
        super().__init__(reason)
        self.is_the_device = is_the_device


class Lane(NamedTuple):
    toolkit: Toolkit | None = None
    target: Target = Target(_USUAL)
    ptx: Version | None = None
    """The ceiling that the toolkit and the device share."""
    bytecode: Version | None = None
    gpu: str | None = None
    """For the emulator. None leaves it to each module."""
    card: Card | None = None


def driver_ceiling(card: Card) -> Version:
    """A driver takes the PTX of the toolkit of its own release."""
    names = [name for name in records.names() if Version.of(name) <= card.cuda]
    if not names:
        raise SetupError(f"the driver is for CUDA {card.cuda}, and ptxlab knows those from {records.names()[0]}")
    return records.load(names[-1]).versions[-1] if card.cuda <= Version.of(records.names()[-1]) else Version(99, 9)


@dataclass
class Choices:
    """What the command line selected."""

    device: str
    gpus: list[str]
    toolkit_names: list[str]
    bytecode: Version | None

    @functools.cached_property
    def toolkits(self) -> dict[str, Toolkit]:
        """By default, the newest if there is any."""
        if self.toolkit_names:
            return {(found := search.find(name)).name: found for name in self.toolkit_names}
        return {each.name: each for each in (search.distinct()[-1:] if search.available() else [])}

    @functools.cached_property
    def cards(self) -> list[Card]:
        return Card.every(DRIVER) if self.device != "emulator" else []

    def resolve(self, needs: Needs, toolkit: Toolkit | None, compiles: bool, runs: bool, gpu: str | None) -> Lane:
        """The needs are asked of the toolkit if the test `compiles`, and of the device if it `runs`."""
        bytecode = None
        targets = [
            target
            for target in sorted({*TARGETS, *(each.target for some in needs.targets for each in some)})
            if needs.allows(target)
        ]
        if compiles:
            if toolkit is None:
                raise Unmet("needs a toolkit: run `ptxlab toolkit install`")
            bytecode = self._check_tools(needs, toolkit)
            targets = _compilable(needs, toolkit)
        lane = Lane(toolkit, _preferred(targets), toolkit.max_ptx if toolkit else None, bytecode)
        if needs.hardware and not any(card.is_hardware for card in self.cards):
            raise Unmet(
                "needs real hardware: " + ("this driver is ptxlab's" if self.cards else "use --ptxlab-device=cuda"),
                True,
            )
        return self._on_device(lane, needs, targets, gpu, compiles) if runs else lane

    def _check_tools(self, needs: Needs, toolkit: Toolkit) -> Version | None:
        """Returns the bytecode to emit."""
        tools = {"nvrtc": needs.nvrtc, "tileiras": needs.tiles, "tileirdisasm": "disassembler" in needs.versions}
        for tool, is_needed in tools.items():
            if is_needed and not toolkit.has(tool):
                raise Unmet(f"needs {tool}, which toolkit {toolkit.name} lacks")
        readable = toolkit.bytecode_versions if toolkit.has("tileiras") else ()
        bytecode = max((each for each in readable if each <= (self.bytecode or each)), default=None)
        have = {"ptx": toolkit.max_ptx, "tileiras": Version.of(toolkit.name), "bytecode": bytecode}
        for name, wanted in needs.versions.items():
            # The disassembler must read what is emitted.
            wanted = max(wanted, bytecode or ANY) if name == "disassembler" else wanted
            found = toolkit.disassembler_version if name == "disassembler" else have[name]
            if found is None or found < wanted:
                who = (
                    "--ptxlab-bytecode selects"
                    if name == "bytecode" and found == self.bytecode
                    else f"toolkit {toolkit.name} has"
                )
                raise Unmet(f"needs {name.replace('ptx', 'PTX')} {wanted}, and {who} {found}")
        if needs.tiles and bytecode is None:
            raise Unmet(f"needs a tileiras that reads bytecode {self.bytecode}")
        return bytecode

    def _on_device(self, lane: Lane, needs: Needs, targets: list[Target], gpu: str | None, compiles: bool) -> Lane:
        from ptxlab._engine import gpus

        sm, ceiling = gpus.find(gpu).sm if gpu else None, Version(99, 9)
        card = next((each for each in self.cards if sm in (None, each.sm)), None)
        if self.cards and not card:
            raise Unmet(
                f"needs an sm_{sm} card, and this machine has {', '.join(each.name for each in self.cards)}", True
            )
        if card:
            sm, ceiling = card.sm, driver_ceiling(card)
        if self.device != "cuda":
            ceiling = min(ceiling, NEWEST_VERSION)
            if pending := [text for text, entry in needs.forms.items() if not lookup.runs(entry)]:
                raise Unmet(f"needs {pending[0]}, which the emulator does not run yet", True)
        if (
            wanted := max([needs.versions.get("ptx", ANY), *(each.floor.ptx for each in needs.forms.values())])
        ) > ceiling:
            raise Unmet(f"needs PTX {wanted}, and the device takes {ceiling}", True)
        lane = lane._replace(ptx=min(lane.ptx or ceiling, ceiling), card=card)
        if sm is None:
            is_usual = lane.target.sm == _USUAL and not needs.targets
            return lane._replace(gpu=None if is_usual else f"sm_{lane.target.sm}")
        if not any(needs.allows(Target(sm, suffix)) for suffix in ("", "a")):
            raise Unmet(f"needs {needs.wanted_targets()}, and the GPU is sm_{sm}", True)
        # Code for an older target runs too, but tileiras makes code for one GPU.
        fitting = [each for each in targets if each.runs_on(sm) and (each.sm == sm or not needs.tiles)]
        if not fitting and compiles and lane.toolkit:
            raise Unmet(
                f"needs a {'tileiras' if needs.tiles else 'toolkit'} for sm_{sm}, which {lane.toolkit.name} is not",
                True,
            )
        return lane._replace(
            target=max(fitting, key=lambda each: (each.sm, -_SUFFIXES.index(each.suffix)), default=Target(sm)),
            gpu=gpu or f"sm_{sm}",
        )


def _preferred(targets: list[Target]) -> Target:
    """The plainest and oldest from sm_80 on, or else the nearest below."""
    return min(targets, key=lambda each: (each.sm < _USUAL, abs(each.sm - _USUAL), _SUFFIXES.index(each.suffix)))


def _has(toolkit: Toolkit, entry: Entry, target: Target) -> bool:
    """By the evidence, or for a release without any, by the definitions."""
    record = records.load(toolkit.name) if toolkit.name in records.names() else None
    span = (
        headers.spans_of(entry.need._replace(form=entry.form), record).get(target)
        if record
        else entry.need.span(target)
    )
    return span is not None and max(span[0], entry.floor.ptx) <= toolkit.max_ptx


def _compilable(needs: Needs, toolkit: Toolkit) -> list[Target]:
    targets = [*map(Target.of, toolkit.archs)]
    for text, entry in needs.forms.items():
        if entry.floor.ptx > toolkit.max_ptx:
            raise Unmet(f"needs {text} from PTX {entry.floor.ptx}, and toolkit {toolkit.name} has {toolkit.max_ptx}")
        targets = [target for target in targets if _has(toolkit, entry, target)]
    targets = [
        each for each in targets if needs.allows(each) and (not needs.tiles or f"sm_{each.sm}" in toolkit.tile_archs)
    ]
    if not targets:
        raise Unmet(
            f"needs {needs.wanted_targets()}, which {'tileiras' if needs.tiles else 'toolkit'} {toolkit.name} lacks"
        )
    return targets
