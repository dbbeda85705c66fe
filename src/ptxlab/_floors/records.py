"""The evidence that ships with the package: one file for each toolkit that was probed."""

import collections
import functools
import gzip
import json
from dataclasses import dataclass
from pathlib import Path

from ptxlab import _files
from ptxlab._ptx.target import Target, Version
from ptxlab._validate.findings import Span

FOLDER = Path(__file__).parent / "evidence"
Spans = dict[Target, Span]


@dataclass
class Record:
    name: str
    release: str
    sha256: str
    archs: list[str]
    versions: list[Version]
    targets: dict[Target, Version]
    """Those that a header may name, each with its first version."""
    reads_any_comment: bool
    """Some releases refuse a comment that is not ASCII."""
    profiles: dict[str, str]
    """By an entry's key: for each target, the versions that have it, such as `7.0` or `6.0-6.4`, or `-` for none."""
    failures: dict[str, str] | None
    """What passed the front end but did not assemble. None if that was not tried."""

    @property
    def ceilings(self) -> tuple[object, ...]:
        return self.archs, self.versions, self.targets, self.reads_any_comment

    def spans(self, key: str) -> Spans | None:
        """None if it was not probed."""
        return _read_profile(self.profiles[key], tuple(self.targets)) if key in self.profiles else None

    def save(self) -> None:
        keys = collections.defaultdict(list)
        for key, profile in sorted(self.profiles.items()):
            keys[profile].append(key)
        targets = {str(target): str(version) for target, version in self.targets.items()}
        data = vars(self) | {"versions": [*map(str, self.versions)], "targets": targets, "profiles": keys}
        _files.write(FOLDER / f"{self.name}.json.gz", gzip.compress(json.dumps(data, indent=0).encode(), mtime=0))
        load.cache_clear()


def profile_of(spans: list[Span | None]) -> str:
    return " ".join("-".join(str(version) for version in span if version) if span else "-" for span in spans)


@functools.cache
def _read_profile(profile: str, targets: tuple[Target, ...]) -> Spans:
    words = ((target, word.partition("-")) for target, word in zip(targets, profile.split(), strict=True))
    return {target: (Version.of(first), Version.parse(end)) for target, (first, _, end) in words if first}


def names() -> list[str]:
    """Oldest first."""
    return sorted((path.name.removesuffix(".json.gz") for path in FOLDER.glob("*.json.gz")), key=Version.of)


@functools.cache
def load(name: str) -> Record:
    data = json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    data["versions"] = [*map(Version.of, data["versions"])]
    data["targets"] = {Target.of(target): Version.of(version) for target, version in data["targets"].items()}
    data["profiles"] = {key: profile for profile, keys in data["profiles"].items() for key in keys}
    return Record(**data)


def everything() -> list[Record]:
    return [*map(load, names())]


ROUTES = FOLDER / "routes.json"


@functools.cache
def routes() -> list[dict[str, str]]:
    """What compilers made of scalar math."""
    rows: list[dict[str, str]] = json.loads(ROUTES.read_text()) if ROUTES.exists() else []
    return rows
