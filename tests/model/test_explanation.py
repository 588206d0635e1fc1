import math
from itertools import permutations

import numpy as np
import pytest

from tests.support import features_of, make_records, train

PATIENT = {"age": 79, "mmse": 21, "tau": 2.2, "sex": "male"}


def test_effects_are_close_to_shapley_values_by_brute_force(clinic):
    records = make_records(300)
    typical = {
        n: float(np.median([r[n] for r in records if r[n] is not None]))
        for n in ("age", "mmse", "tau")
    }
    typical["sex"] = max(("female", "male"), key=[r["sex"] for r in records].count)
    patient = PATIENT | {"sex": ({"female", "male"} - {typical["sex"]}).pop()}
    exact = dict.fromkeys(patient, 0.0)
    for order in permutations(patient):
        path = [typical | {name: patient[name] for name in order[:n]} for n in range(5)]
        risks = [prediction.risk.probability for prediction in clinic.predict(path)]
        for name, step in zip(order, np.diff(risks), strict=True):
            exact[name] += step / math.factorial(4)
    (answer,) = clinic.predict([patient], explain=True)
    found = answer.explanation
    assert {f.feature: f.effect for f in found.factors} == pytest.approx(exact, abs=0.02)
    assert {f.feature: (f.value, f.typical) for f in found.factors} == {
        n: (patient[n], typical[n]) for n in patient
    }
    directions = {factor.feature: factor.direction for factor in found.factors}
    assert [directions[name] for name in ("age", "mmse", "tau")] == ["raises", "raises", "lowers"]
    assert (found.scale, found.typical, found.patient) == (
        "risk",
        pytest.approx(risks[0]),
        pytest.approx(answer.risk.probability),
    )


def test_it_adds_up_with_many_features_and_is_the_same_in_any_company():
    random = np.random.default_rng(0)
    records = [r | {f"x{n}": random.normal() for n in range(12)} for r in make_records()]
    model = train(records)
    patients = [features_of(record) for record in records[:6]]
    together = [p.explanation for p in model.predict(patients, explain=True)]
    assert together == [model.predict([p], explain=True)[0].explanation for p in patients]
    for found in together:
        sizes = [abs(factor.effect) for factor in found.factors]
        assert sizes == sorted(sizes, reverse=True)
        assert len(sizes) <= 8
        assert found.typical + sum(f.effect for f in found.factors) + found.others == pytest.approx(
            found.patient
        )


def test_gaps_have_no_effect_and_refused_patients_no_explanation(clinic):
    patients = [PATIENT | {"tau": None}, PATIENT | {"age": None}, PATIENT | {"tau": 1e6}]
    gap, lacking, odd = clinic.predict(patients, explain=True)
    assert "tau" not in [factor.feature for factor in gap.explanation.factors]
    assert lacking.explanation is odd.explanation is None


@pytest.mark.parametrize(
    "settings", [{"rule": "dcp"}, {"rule": "lr:cp_pr", "framework": "transductive"}]
)
def test_a_model_without_a_risk_explains_its_vote(settings):
    model = train(make_records(), **settings)
    (answer,) = model.predict([PATIENT | {"mmse": 19}], explain=True)
    top = answer.explanation.factors[0]
    assert (answer.explanation.scale, top.feature, top.direction) == ("vote", "mmse", "raises")


def test_a_typical_patient_has_no_factors(clinic):
    factors = clinic.predict([PATIENT | {"sex": s} for s in ("male", "female")], explain=True)
    typical = {f.feature: f.typical for p in factors for f in p.explanation.factors}
    found = clinic.predict([typical], explain=True)[0].explanation
    assert (found.factors, found.others, found.patient) == ([], 0, found.typical)
