"""A model of several classes through the routes, the command line and Python."""

import io

import openpyxl
import pandas as pd
import pytest

import reticent
from reticent.serving.uploads.workbook import MEDIA_TYPE
from tests.simulations import diagnoses
from tests.support import (
    QUICK_FITS,
    as_csv,
    features_of,
    in_process,
    parse_csv,
    run,
    train,
    write_csv,
)

CLASSES = ["AD", "FTD", "LBD"]
CHANCES = [f"probability_{name}" for name in CLASSES]
NEW = diagnoses.records(30, seed=1)
NEW[-1] |= {f"x{n}": None for n in range(6)}
PATIENTS = [{"id": row["id"], "features": features_of(row)} for row in NEW]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, differential, ten_stages):
    folder = tmp_path_factory.mktemp("several")
    differential.save(folder / "models" / "dx")
    ten_stages.save(folder / "models" / "stages")
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with in_process(folder, max_details=1000) as client:
        yield client


def test_descriptions_have_every_class_and_no_positive_one(client, ten_stages):
    listed = {model["name"]: model for model in client.get("/models").json()["models"]}
    assert (listed["dx"]["classes"], listed["dx"]["positive_class"]) == (CLASSES, None)
    dx, stages = (client.get(f"/models/{name}").json() for name in ("dx", "stages"))
    assert (dx["ordered"], dx["sensitivity"], dx["zones"]) == (False, None, None)
    assert (stages["ordered"], stages["sensitivity"]) == (True, 0.9)
    assert stages["sets"]["coverage"]["value"] == ten_stages.sets.coverage.value
    assert client.get("/models/dx/equation").json()["error"]["code"] == "no_equation"


def test_a_reply_is_the_librarys_and_survives_a_retry_and_a_review(client, differential):
    levels = {"AD": 0.6, "FTD": 0.7, "LBD": 0.8}
    body = {"model": "dx", "threshold": levels, "patients": PATIENTS, "details": True}
    first, again = (
        client.post("/predict", json=body, headers={"Idempotency-Key": "k"}).json() for _ in "12"
    )
    assert first == again
    assert (first["positive_class"], first["thresholds"]) == (None, levels)
    expected = differential.predict(list(map(features_of, NEW)), threshold=levels)
    for name in ("predicted_class", "probabilities", "possible_classes", "risk"):
        assert [p[name] for p in first["predictions"]] == [getattr(p, name) for p in expected]
    made = first["predictions"][0]
    review = client.get(f"/predictions/{made['prediction_id']}/review").json()
    (explained,) = review["reply"]["predictions"]
    assert explained["probabilities"] == made["probabilities"]
    assert explained["explanation"]["of_class"] == made["possible_classes"][0]


def test_the_documents_examples_work(client):
    body = client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
    examples = body["content"]["application/json"]["examples"]
    for name, count in (("dx", 3), ("stages", 10)):
        reply = client.post("/predict", json=examples[name]["value"]).json()
        assert len(reply["predictions"][0]["probabilities"]) == count


def test_more_classes_leave_room_for_fewer_details(client, ten_stages):
    most = 1000 // (5 * len(ten_stages.pairs))
    body = {"model": "stages", "details": True}
    statuses = [
        client.post("/predict", json=body | {"patients": PATIENTS[:1] * count}).status_code
        for count in (most, most + 1)
    ]
    assert statuses == [200, 413]


def test_the_upload_the_command_and_the_frame_agree(client, folder, differential, tmp_path):
    levels = ["AD=0.6", "FTD=0.7", "LBD=0.8"]
    first, again = (
        client.post(
            "/predict/table",
            params={"model": "dx", "threshold": levels},
            content=as_csv(NEW),
            headers={"Accept": "application/json", "Idempotency-Key": "table"},
        ).json()
        for _ in "12"
    )
    assert first == again
    path, flags = write_csv(tmp_path / "new.csv", NEW), [f"--threshold={each}" for each in levels]
    printed = parse_csv(run("predict", folder / "models" / "dx", path, *flags).stdout)
    assert list(printed[0])[9:] == ["warnings", *CHANCES, "possible_classes"]
    assert [{name: row[name] for name in printed[0]} for row in parse_csv(first["csv"])] == printed
    frame = differential.decide(path, threshold=first["thresholds"])
    assert frame[CHANCES].sum(axis=1).tolist() == pytest.approx([1] * 29 + [0])
    assert frame["possible_classes"].fillna("").tolist() == [r["possible_classes"] for r in printed]
    *given, refused = first["rows"]
    for row, cells in zip(given, printed, strict=False):
        assert row["possible_classes"] == cells["possible_classes"].split("|")
        assert row["probability"] == float(cells[f"probability_{row['possible_classes'][0]}"])
    assert (refused["possible_classes"], refused["probability"], refused["risk"]) == (None,) * 3


def test_class_names_stay_text_in_spreadsheets(tmp_path):
    names = {"AD": "=A1", "FTD": "07", "LBD": "a, b"}
    rows = [row | {"outcome": names[row["outcome"]]} for row in diagnoses.records(150)]
    train(rows, rule="blend", **QUICK_FITS).save(tmp_path / "models" / "odd")
    with in_process(tmp_path) as client:
        text, book = (
            client.post("/predict/table?threshold=0", content=as_csv(NEW[:-1]), headers=accept)
            for accept in ({}, {"Accept": MEDIA_TYPE})
        )
    assert {row["possible_classes"] for row in parse_csv(text.text)} == {"'=A1", "07", "a, b"}
    columns = list(openpyxl.load_workbook(io.BytesIO(book.content)).active.columns)
    assert {cell.value for cell in columns[-1][1:]} == {"=A1", "07", "a, b"}
    assert {cell.data_type for cell in columns[-1]} == {"s"}
    assert [cell.data_type for cell in columns[-2][:2]] == ["s", "n"]


def test_effects_give_each_classs_chance(client, folder, differential):
    frame = differential.effects()
    assert frame.groupby(["feature", "value"])["risk"].sum().tolist() == pytest.approx([1] * 150)
    served = client.get("/models/dx/effects").json()["effects"]
    assert [effect["of_class"] for effect in served] == CLASSES * 6
    typical, point = {e["feature"]: e["typical"] for e in served}, frame.iloc[30]
    (made,) = differential.predict([typical | {point["feature"]: point["value"]}])
    assert made.probabilities[point["of_class"]] == pytest.approx(point["risk"])
    printed = pd.read_csv(io.StringIO(run("effects", folder / "models" / "dx").stdout))
    assert printed[["risk", "of_class"]].equals(frame[["risk", "of_class"]])
    figure = differential.plot_effects()
    assert [text.get_text() for text in figure.legends[0].get_texts()] == CLASSES
    assert len(figure.axes) == 6


def test_a_model_names_its_classes(differential):
    assert repr(differential) == "<Model blend: AD, FTD or LBD from 6 features>"
    assert isinstance(differential.sets, reticent.Sets)
    assert differential.zones is None
