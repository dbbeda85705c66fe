"""The definitions, the evidence that ships, and real ptxas must tell one story."""

import dataclasses
import json
from pathlib import Path

import pytest
from forms import ALL_DEFINITIONS, sample

from ptxlab._floors import entries, page, records, survey
from ptxlab._isa.floors import Floor

PAGE = Path(__file__).parents[2] / "docs/reference/catalog.md"


def test_every_toolkit_was_asked_about_every_entry():
    keys = {entry.key for entry in entries.catalog()}
    assert len(keys) > 3000 and len(records.names()) >= 12
    assert [each.name for each in records.everything() if each.profiles.keys() != keys or each.failures is None] == []


def test_every_entry_exists_under_some_header():
    assert [entry.key for entry in entries.catalog() if not records.everything()[-1].spans(entry.key)] == []


def test_the_definitions_follow_the_newest_evidence():
    assert survey.departures(records.everything()[-1], entries.catalog()) == {}


def test_the_page_is_fresh():
    assert PAGE.read_text() == page.render(entries.catalog())


def test_measured_ceilings_are_in_the_evidence(shared_data):
    for row in json.loads((shared_data / "data/ceilings.json").read_text()):
        record = records.load(row["toolkit"])
        assert (record.release, str(record.versions[-1]), {*record.archs}) == (
            row["release"],
            row["max_ptx"],
            {*row["archs"]},
        )


@pytest.fixture(scope="module")
def probed(newest):
    """Forms beyond the catalog's own sample."""
    forms = [form for definition in ALL_DEFINITIONS for form in sample(definition, 3)]
    chosen = list({entry.key: entry for entry in map(entries.of_form, forms)}.values())
    return chosen, survey.measure(newest, chosen, assembles=False)


def test_other_forms_have_their_declared_floors_too(probed):
    chosen, record = probed
    assert len({entry.key for entry in chosen} - {entry.key for entry in entries.catalog()}) > 100
    assert survey.departures(record, chosen) == {}


@pytest.mark.parametrize("floor", ["7.0 sm_80", "7.0 sm_70", "7.1 sm_75", "6.5 sm_75"])
def test_a_floor_that_is_too_high_or_too_low_is_caught(floor):
    [entry] = [each for each in entries.catalog() if each.key == "tanh.approx.f32 d, a"]
    [problem] = survey.disagreements(records.everything()[-1], [entry._replace(floor=Floor.parse(floor))])
    assert problem.startswith("tanh.approx.f32 d, a: on sm_7")


def test_a_tool_that_differs_from_the_evidence_is_caught():
    stored = records.load("12.9")
    changed = stored.profiles | {"tanh.approx.f32 d, a": stored.profiles["%clock64"]}
    problems = survey.disagreements(dataclasses.replace(stored, profiles=changed), entries.catalog())
    assert problems == ["tanh.approx.f32 d, a: differs from the evidence"]


def test_checking_fails_on_a_stale_page_and_leaves_it(cli):
    Path("page.md").write_text("old")
    result = cli("catalog", "--check", "--json", "--page", "page.md")
    assert (result.exit_code, result.json["problems"], Path("page.md").read_text()) == (1, ["page.md is stale"], "old")
