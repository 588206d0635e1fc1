"""Every promise, by group: what is named, what is stored and what is shown."""

import re

import numpy as np
import pandas as pd
import pytest

import reticent
from reticent.model.summary import as_html, as_plain_text
from tests.simulations import diagnoses
from tests.simulations.groups import FAULTS, SOUND, named_groups, verdict_on
from tests.simulations.populations import steep_in_age
from tests.support import QUICK_FITS, train_inside

TARGETS = {"sensitivity": 0.95, "specificity": 0.9}


@pytest.mark.parametrize(
    "fault",
    [
        "women's odds are twice the stated",
        "women's slope is 0.5",
        "women's specificity is 83% for 90%",
        "everyone's odds are twice, and women's 4 times the stated",
    ],
)
def test_a_group_that_is_served_badly_is_named(fault):
    assert sum("female" in named_groups(2_000, seed, **FAULTS[fault]) for seed in range(10)) >= 8


def test_where_no_group_fares_worse_than_the_rest_one_is_seldom_named():
    named = [named_groups(2_000, seed, **world) for world in SOUND.values() for seed in range(4)]
    assert np.mean(list(map(bool, named))) <= 0.1


def test_a_fault_of_the_whole_is_said_once():
    verdict = verdict_on(2_000, 0, targets=(0.9, 0.9), all_kept=0.7)
    assert verdict.lines[0] == (
        "All the patients together have a fault in the sensitivity, so a group is named for that "
        "only if it fares worse than the rest."
    )


def test_a_fault_too_small_to_matter_is_not_named_however_sure():
    assert not named_groups(40_000, 0, odds=1.15)


def test_few_patients_are_too_few_to_tell_and_many_are_not():
    few, many = (" ".join(verdict_on(n, 0, targets=(0.9, 0.9)).lines) for n in (60, 8_000))
    assert re.search(r"too few to tell about .*the sensitivity[^(]*\(every group\)", few)
    assert "too few" not in many


@pytest.fixture(scope="module")
def steep():
    """Its cut-offs are pooled, so they fail the young and the old. Two patients have no sex."""
    records = steep_in_age(600, 0).records()
    for record in records:
        record["sex"] = None if record["id"] in ("p0", "p1") else f"<{record['sex']}>"
    return train_inside(records, positive="ill", rule="blend", **TARGETS, **QUICK_FITS)


def test_training_warns_of_the_groups_that_pooled_cutoffs_fail(steep):
    young, _, old = steep.metadata.groups[:3]
    failed = [each.message for each in steep.metadata.notices if each.code == "group_failed"]
    assert failed[-1].startswith(
        f"Where age is {old.name}, the model fails by more than chance: the specificity was "
    )
    assert not any("sex" in message for message in failed)
    assert young.sensitivity["ill"].value < 0.95 < old.sensitivity["ill"].value


def test_nothing_is_stored_of_a_group_of_two(steep):
    assert [g.name for g in steep.metadata.groups if g.column == "sex"] == ["<female>", "<male>"]
    (note,) = (each.message for each in steep.metadata.notices if each.code == "groups_checked")
    assert "anything in 1 group of fewer than 5 patients" in note
    assert "(missing)" not in note


def test_the_summary_has_the_groups_and_the_prevalence(steep):
    text, html = as_plain_text(steep), as_html(steep)
    women = steep.metadata.groups[3]
    assert re.search(rf"sex +<female> +{women.rows} +{women.share.value:.0%}", text)
    assert "The risks assume a prevalence of " in text
    assert '"Unpredictable" falls unevenly: on ' in text
    assert "<td>&lt;female&gt;</td>" in html


def test_validate_gives_each_groups_sensitivity_and_specificity(steep):
    people = steep_in_age(400, 1)
    people.columns["sex"] = np.char.add(np.char.add("<", people.columns["sex"]), ">")
    made = steep.predict(steep.inputs.read(people.patients()), [""] * 400)
    answers = np.array([each.predicted_class for each in made])
    report = reticent.validate(reticent.Model(steep), people.records())
    found = report.subgroups.set_index("group")
    for sex in ("<female>", "<male>"):
        own = people.columns["sex"] == sex
        kept, spared = answers[own & people.ill] != "well", answers[own & ~people.ill] != "ill"
        assert found.loc[sex, "sensitivity"] == pytest.approx(kept.mean())
        assert found.loc[sex, "specificity"] == pytest.approx(spared.mean())
    old = steep.metadata.groups[2].name
    assert found.loc[old, "failed"] == "specificity"
    assert any(line.startswith(f"Where age is {old}, the model fails") for line in report.verdict)


def test_a_group_whose_diagnoses_are_exchanged_is_named_among_several_classes(differential):
    patients = pd.DataFrame(diagnoses.records(240, seed=5))
    patients["ward"] = np.where(patients.index < 80, "east", "west")
    east = patients["ward"] == "east"
    patients.loc[east, "outcome"] = patients["outcome"].replace({"AD": "FTD", "FTD": "AD"})
    report = reticent.validate(differential, patients, subgroups=["ward"])
    (named,) = (line for line in report.verdict if line.startswith("Where "))
    assert named.startswith("Where ward is east, the model fails by more than chance: 'AD' answers")
    kept = report.subgroups.query("`class` == 'AD'").set_index("group")["sensitivity"]
    assert kept["east"] < 0.6 < 0.85 < kept["west"]
