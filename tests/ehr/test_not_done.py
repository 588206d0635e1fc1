"""Which gaps in a chart count as a test that was not done."""

import pytest

from tests.ehr.charts import LOCAL, STUDY, call, mmse, outcome, patient, read, tau
from tests.support import QUICK_FITS, in_process, make_records, train


def search(codes):
    return {"link": [{"relation": "self", "url": f"Observation?patient=p1&code={codes}"}]}


@pytest.mark.parametrize(
    ("contents", "changes", "unavailable"),
    [
        ([mmse()], {}, []),
        ([mmse(), tau(status="entered-in-error")], {}, []),
        ([mmse()], search(f"72106-8,{LOCAL}|tau"), []),
        ([mmse()], search("72106-8"), ["tau"]),
        ([mmse(), tau(days=900)], {}, ["tau"]),
        ([mmse(), tau(status="preliminary")], {}, ["tau"]),
        ([mmse(), outcome("warning")], {}, ["tau"]),
        ([], {}, ["mmse", "tau"]),
    ],
    ids=["none", "withdrawn", "sought", "not sought", "stale", "pending", "warned", "not sent"],
)
def test_only_a_result_that_was_sought_and_left_no_sign_is_not_done(
    model, contents, changes, unavailable
):
    assert read(model, patient(), *contents, **changes).unavailable == unavailable


def test_a_withheld_result_is_unavailable(remapped):
    masked = mmse(valueQuantity=None, dataAbsentReason={"coding": [{"code": "masked"}]})
    assert read(remapped(unusable="impute"), patient(), masked, tau()).unavailable == ["mmse"]


@pytest.mark.slow
def test_a_card_and_its_review_tell_not_done_from_stale(tmp_path):
    records = [
        r | {"tau": None} if r["outcome"] == "stable" and n % 3 else r
        for n, r in enumerate(make_records(400, signal=0.3))
    ]
    train(records, **STUDY, rule="blend", **QUICK_FITS).save(tmp_path / "models/memory")
    risks = []
    with in_process(tmp_path) as client:
        (service,) = client.get("/cds-services").json()["services"]
        assert "date=" not in service["prefetch"]["observations"]
        for results, said in (([], "counted as"), ([tau(days=900)], "is an average over")):
            body = call(patient(74), mmse(26), *results)
            (card,) = client.post("/cds-services/memory", json=body).json()["cards"]
            assert said in card["detail"]
            review = client.get(f"/predictions/{card['uuid']}/review").json()
            (again,) = review["reply"]["predictions"]
            assert again["risk"] == review["record"]["result"]["risk"]
            risks.append(again["risk"]["probability"])
    assert risks[1] > risks[0] + 0.1
