"""A patient's own cut-offs and the prevalence, through every way in, and the groups on the page."""

import io
from dataclasses import asdict, astuple, replace

import pandas as pd
import pytest
from playwright.sync_api import expect

import reticent
from reticent.model.wording import facts_of
from reticent.schemas.predictions import CUTOFF_COLUMNS
from reticent.serving.uploads.workbook import MEDIA_TYPE
from reticent.wording.answers import AnswerWriter
from reticent.wording.numbers import cutoff_text
from tests.api.browsing import answer, assert_accessible, go, predict, send_table, visit
from tests.ehr.charts import LOCAL, bundle, call, concept, mmse, patient
from tests.ehr.conformance import assessment_from, card_from, notes
from tests.simulations.populations import case_control, population, steep_in_age
from tests.support import QUICK_FITS, as_csv, features_of, parse_csv, serving, without_id

MARKED = "<b>f</b>"
STUDY = {
    "positive": "ill",
    "features": {"age": {"description": "Age today"}, "marker": {}, "score": {}},
    "fhir": {
        "outcome": "illness",
        "diagnosis": True,
        "max_age": "1y",
        "features": {
            "age": {"patient": "age"},
            "marker": {"codes": f"{LOCAL}|marker", "units": ["{score}"]},
            "score": {"codes": f"{LOCAL}|score", "units": ["{score}"]},
        },
    },
}
YOUNG = [{"age": 62, "marker": n / 10, "score": 0} for n in range(-20, 30)]


@pytest.fixture(scope="module")
def grouped(train_once):
    settings = {"sensitivity": 0.9, "specificity": 0.9, "subgroups": ["age"]}
    records = steep_in_age(1200, seed=1).records()
    return train_once("grouped", records, rule="blend", **settings, **QUICK_FITS, **STUDY)


def marked(records):
    return [r | {"sex": MARKED if r["sex"] == "female" else "m"} for r in records]


@pytest.fixture(scope="module")
def enriched(train_once):
    return train_once("enriched", marked(case_control(60, 60, seed=2).records()), positive="ill")


@pytest.fixture(scope="module")
def site(tmp_path_factory, grouped, enriched):
    folder = tmp_path_factory.mktemp("groups")
    grouped.save(folder / "models/grouped")
    unlabelled = steep_in_age(300, seed=5).patients()
    grouped.recalibrate(unlabelled, prevalence=0.15).save(folder / "models/moved")
    enriched.save(folder / "models/enriched")
    with serving(folder, "serve") as server:
        yield server


@pytest.fixture(scope="module")
def spared(grouped):
    """A young patient whom the usual cut-off would have ruled out, and their prediction."""
    usual = 1 - grouped.thresholds["well"]
    made = zip(YOUNG, grouped.predict(YOUNG, words=True), strict=True)
    return [(p, a) for p, a in made if a.reason and a.risk and a.risk.probability < usual][3]


def usual_words(model):
    level = model.thresholds["well"]
    return cutoff_text(1 - level), f"{level} for well"


def test_the_words_quote_the_patients_own_cutoff_and_never_the_usual_one(grouped, spared):
    _, made = spared
    own, words = made.cutoffs, made.wording
    group = own.rule_out_group.replace("age", "Age today")
    assert own.rule_out < made.risk.probability
    assert words.cutoffs == [own.rule_out, own.rule_in]
    assert words.zones[0].endswith(f"up to {cutoff_text(own.rule_out)}")
    assert f"threshold of {round(1 - own.rule_out, 9)} for well (where {group})" in words.note
    assert f"{cutoff_text(own.rule_out)} is stricter than usual, because {group}." in words.note
    assert str(words.record).startswith("In validation over all groups, ")
    assert not any(usual in str(asdict(words)) for usual in usual_words(grouped))


def test_an_answer_reaches_the_groups_threshold(grouped):
    (made,) = grouped.predict([{"age": 60, "marker": -2, "score": -1.5}], words=True)
    assert made.predicted_class == "well"
    level = round(1 - made.cutoffs.rule_out, 9)
    assert level > grouped.thresholds["well"]
    assert str(made.wording.reasons[0]).endswith(f"reaches its threshold of {level}.")


def test_json_its_replay_the_client_and_the_records_agree(site, grouped, spared):
    features, made = spared
    request = {"model": "grouped", "patients": [{"id": "=Y1", "features": features}]}
    first, again = (
        site.client.post("/predict", json=request, headers={"Idempotency-Key": "k"}).json()
        for _ in range(2)
    )
    assert first == again
    assert without_id(first["predictions"][0])["cutoffs"] == asdict(made.cutoffs)
    with reticent.Client(f"http://127.0.0.1:{site.port}") as client:
        assert client.predict([features], model="grouped").predictions[0].cutoffs == made.cutoffs
    query = {"patient": "=Y1", "words": True}
    (record,) = site.client.get("/predictions", params=query).json()["predictions"]
    assert record["result"]["cutoffs"] == asdict(made.cutoffs)
    assert f"(where {made.cutoffs.rule_out_group})" in record["wording"]["cutoffs"]
    table = site.client.post(
        "/predict/table?model=grouped",
        content=as_csv([features]),
        headers={"Accept": "application/json"},
    )
    assert table.json()["rows"][0]["cutoffs"] == asdict(made.cutoffs)


def test_a_csv_a_workbook_and_a_dataframe_end_with_the_cutoffs(site, grouped, enriched, spared):
    features, made = spared
    text, book = (
        site.client.post(
            "/predict/table?model=grouped", content=as_csv([features]), headers={"Accept": kind}
        )
        for kind in ("text/csv", MEDIA_TYPE)
    )
    frames = pd.read_csv(io.StringIO(text.text)), pd.read_excel(io.BytesIO(book.content))
    for frame in (*frames, grouped.decide([features])):
        assert tuple(frame.columns[-4:]) == CUTOFF_COLUMNS
        assert tuple(frame.iloc[0, -4:-1]) == astuple(made.cutoffs)[:3]
    assert enriched.decide([features]).columns[-1] == "warnings"


def test_a_pair_is_held_to_the_patients_own_threshold(grouped):
    made = grouped.predict(YOUNG, details=True)
    level = round(1 - made[0].cutoffs.rule_out, 9)
    votes = [vote for each in made for vote in each.details if vote.predicted_class == "well"]
    assert any(grouped.thresholds["well"] <= vote.uncertainty_estimate < level for vote in votes)
    assert all(vote.reaches_threshold == (vote.uncertainty_estimate >= level) for vote in votes)


@pytest.mark.parametrize("threshold", [None, 0.45, 0.99])
def test_the_named_cutoffs_are_those_that_decided(grouped, threshold):
    for made in grouped.predict(steep_in_age(400, seed=4).patients(), threshold=threshold):
        if made.reason in (None, "below_threshold"):
            risk, own = made.risk.probability, made.cutoffs
            assert (made.reason is None) == (risk <= own.rule_out or risk >= own.rule_in)


def test_an_export_has_cutoffs_only_if_a_record_does(site, spared):
    features, made = spared
    for model in ("grouped", "enriched"):
        request = {"model": model, "patients": [{"id": "E1", "features": features}]}
        site.client.post("/predict", json=request).raise_for_status()
    cut, plain = parse_csv(site.client.get("/predictions.csv?patient=E1").text)
    assert float(cut["rule_out_cutoff"]) == made.cutoffs.rule_out
    assert (cut["rule_out_group"], plain["rule_out_cutoff"]) == (made.cutoffs.rule_out_group, "")
    assert "rule_out" not in site.client.get("/predictions.csv?model=enriched").text


def test_the_card_and_the_risk_assessment_name_the_group(site, grouped, spared):
    features, made = spared
    results = [
        mmse(features[name], id=name, code=concept(LOCAL, name)) for name in ("marker", "score")
    ]
    who = patient(features["age"])
    card = card_from(site, call(who, *results), "grouped")
    for text in (card["detail"], notes(assessment_from(site, bundle(who, *results), "grouped"))):
        text = text.replace("\\", "")
        assert f"{cutoff_text(made.cutoffs.rule_out)} is stricter than usual, because Age" in text
        assert "The risks assume a prevalence of " in text
        assert not any(usual in text for usual in usual_words(grouped))


def test_a_weighted_share_is_an_estimate_and_no_count(grouped, spared):
    metadata = grouped._trained.metadata
    figures = metadata.validation_by_class[0]
    classes = {name: replace(counts, share=0.1) for name, counts in figures.classes.items()}
    validation = dict.fromkeys(classes, replace(figures, classes=classes))
    facts = replace(facts_of(metadata, metadata.thresholds), sampled=True, validation=validation)
    words = AnswerWriter(facts).write(spared[1], [], [], {})
    assert str(words.record).endswith("an estimated 80% were unpredictable (from 1,200 cases).")


def test_validation_is_dated_after_a_recalibration_without_outcomes(page, site):
    visit(page, site, "moved")
    predict(page, {"age": "70", "marker": "0", "score": "0"})
    expect(answer(page)).to_contain_text("Not at this site, but in the cohort's validation")
    expect(answer(page)).to_contain_text("prevalence of 15% for illness")
    go(page, "The model")
    expect(page.get_by_role("region", name="Validation")).to_contain_text("are from before the")


def test_the_page_draws_the_patients_own_cutoff_and_lists_each_groups(page, site, grouped, spared):
    features, made = spared
    own = cutoff_text(made.cutoffs.rule_out)
    visit(page, site, "grouped")
    predict(page, {name: str(value) for name, value in features.items()})
    expect(answer(page).locator(".risk .negative")).to_contain_text(f"up to {own}")
    expect(answer(page)).to_contain_text(made.wording.prevalence)
    assert not any(usual in answer(page).text_content() for usual in usual_words(grouped))
    send_table(page, as_csv([features]))
    expect(page.get_by_role("region", name="Patients")).to_contain_text(made.cutoffs.rule_out_group)
    go(page, "The model")
    youngest = page.get_by_role("region", name="Cut-offs by group").locator("tbody tr").first
    expect(youngest.locator("[data-heading='Ruled out up to']")).to_have_text(own)
    (sensitivity,) = grouped._trained.metadata.groups[0].sensitivity.values()
    figures = page.get_by_role("region", name="By group", exact=True).locator("tbody tr").first
    expect(figures.locator("[data-heading=Sensitivity] strong")).to_have_text(
        f"{sensitivity.value:.1%}"
    )


def test_a_phone_shows_equal_classes_and_a_group_that_raised_the_alarm(page, site):
    reversed_in_women = population(400, seed=3, intercept=0, women=-1).records(prefix="new")
    patients = [{"id": r["id"], "features": features_of(r)} for r in marked(reversed_in_women)]
    request = {"model": "enriched", "threshold": 0.7, "patients": patients}
    made = site.client.post("/predict", json=request).json()["predictions"]
    outcomes = [
        {"prediction_id": each["prediction_id"], "outcome": record["outcome"]}
        for each, record in zip(made, reversed_in_women, strict=True)
    ]
    site.client.post("/outcomes", json={"outcomes": outcomes}).raise_for_status()
    page.set_viewport_size({"width": 375, "height": 740})
    visit(page, site, "enriched")
    predict(page, {"age": "70", "marker": "2", "score": "1"})
    expect(answer(page).locator(".caution")).to_contain_text("probably enriched")
    go(page, "Safety")
    expect(page.get_by_role("region", name="Monitoring")).to_contain_text(f"sex is {MARKED}")
    rows = page.get_by_role("region", name="By group, in service").locator("tbody th")
    expect(rows.filter(has_text=MARKED)).to_contain_text("Alarm")
    assert_accessible(page)
