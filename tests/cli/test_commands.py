import re
import shutil
import socket
from contextlib import suppress

import httpx
import pytest

import reticent
from reticent.persistence.versions import current_version
from tests.support import (
    QUICK_RULE,
    ROOT,
    eventually,
    make_records,
    parse_csv,
    run,
    serving,
    write_csv,
)

NEW = make_records(12, seed=4)


def test_train_prints_its_table_and_warnings_apart(tmp_path):
    records = [r | {"note": "x", "later": ""} for r in make_records()]
    data = write_csv(tmp_path / "a.csv", records)
    flags = ["--target", "OUTCOME", "--id", "id", "--drop", "note", "--rule", QUICK_RULE]
    result = run("train", data, *flags, "--framework", "inductive", "--out", tmp_path / "m")
    lines = [line.split() for line in result.stdout.splitlines()]
    for figures in reticent.load(tmp_path / "m").validation:
        row = next(n for n, line in enumerate(lines) if line[:1] == [f"{figures.threshold:.2f}"])
        printed = [(line[0], int(line[1])) for line in lines[row + 1 : row + 3]]
        assert printed == [(name, counts.answered) for name, counts in figures.classes.items()]
    assert "Warning" not in result.stdout
    assert "Warning [empty_column]: Column 'later'" in result.stderr
    assert "6/6" in result.stderr


@pytest.mark.slow
def test_the_example_study_trains_and_predicts(tmp_path):
    result = run("train", ROOT / "examples/simulated-study.toml", "--out", tmp_path / "m")
    assert result.stdout.startswith("This model was trained on simulated patients.")
    result = run("predict", tmp_path / "m", ROOT / "examples/simulated-patients.csv")
    assert all("simulated" in row["warnings"] for row in parse_csv(result.stdout))
    assert str(ROOT) not in next((tmp_path / "m").glob("*/model.json")).read_text()


def test_predict_writes_the_contracts_columns_in_input_order(models, clinic, tmp_path):
    data = write_csv(tmp_path / "a.csv", [record | {"ward": 3} for record in NEW])
    result = run(
        "predict", models / "clinic", data, "--threshold", 0.8, "--out", tmp_path / "p.csv"
    )
    text = (tmp_path / "p.csv").read_text()
    assert text.startswith("id,predicted_class,uncertainty_estimate,classifier,method,reason,risk,")
    assert [(row["id"], row["predicted_class"], float(row["risk"])) for row in parse_csv(text)] == [
        (p.id, p.predicted_class, p.risk.probability) for p in clinic.predict(NEW, threshold=0.8)
    ]
    assert result.stdout == ""
    assert result.stderr == (
        "Warning [unknown_column]: The model does not know these columns and ignores them: "
        "'ward'.\n"
    )


def test_without_ids_rows_are_numbered(models, tmp_path):
    data = write_csv(
        tmp_path / "a.csv", [{k: v for k, v in r.items() if k != "id"} for r in NEW[:2]]
    )
    assert [row["id"] for row in parse_csv(run("predict", models / "clinic", data).stdout)] == [
        "1",
        "2",
    ]


def test_ids_stay_text_in_a_spreadsheet_and_under_any_locale(models, tmp_path):
    ids = ["=1+1", "@x", "-1", "José, 弹"]
    data = write_csv(tmp_path / "a.csv", [NEW[0] | {"id": text} for text in ids])
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = run("predict", models / "clinic", data, environment=ascii_only)
    assert [row["id"] for row in parse_csv(result.stdout)] == ["'=1+1", "'@x", "-1", "José, 弹"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda r: {k: v for k, v in r.items() if k != "tau"}, "a.csv has no column 'tau'."),
        (lambda r: r | {"mmse": 77}, "a.csv, row 2, column 'mmse': expected a number from 0 to 30"),
    ],
)
def test_a_bad_table_is_refused_and_the_old_output_kept(models, tmp_path, change, message):
    data, out = write_csv(tmp_path / "a.csv", list(map(change, NEW))), tmp_path / "p.csv"
    out.write_text("yesterday's")
    assert message in run("predict", models / "clinic", data, "--out", out, status=1).stderr
    assert out.read_text() == "yesterday's"


def test_predict_will_not_overwrite_its_input(models, tmp_path):
    data = write_csv(tmp_path / "a.csv", NEW)
    run("predict", models / "clinic", data, "--out", data, status=1)
    assert len(parse_csv(data.read_text())[0]) == len(NEW[0])


def test_serve_explains_why_it_cannot_start(models, tmp_path):
    assert (
        "Cannot read the models folder" in run("serve", "--models", tmp_path / "x", status=1).stderr
    )
    assert "RETICENT_PORT" in run("serve", status=1, environment={"RETICENT_PORT": "http"}).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("serve", "--models", models, "--port", taken.getsockname()[1], status=1)
    assert "Address already in use" in result.stderr


@pytest.mark.slow
def test_an_empty_folder_has_the_demo_until_a_model_arrives(tmp_path, models):
    (tmp_path / "models").mkdir()
    (tmp_path / "scratch").mkdir()
    scratch = {"TMPDIR": str(tmp_path / "scratch")}
    arriving = shutil.copytree(models / "clinic", tmp_path / "mci")
    real = {"model": "mci", "patients": [{"id": "real", "features": {"age": 70, "mmse": 25}}]}
    command = "serve", "--demo-if-empty", "--workers", 2
    with serving(tmp_path, *command, environment=scratch) as server:
        listing = server.client.get("/models").json()["models"]
        readme = (ROOT / "README.md").read_text()
        alone, falling, several = re.findall(r"-d '(.*?)'", readme, re.DOTALL)
        steady = re.sub(r'"mmse": \d+', '"mmse": 25', falling)
        answers = [
            server.client.post("/predict", content=request).json()["predictions"][0]
            for request in (alone, falling, steady)
        ]
        (undecided,) = server.client.post("/predict", content=several).json()["predictions"]
        body = server.client.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]
        shown = [
            server.client.post("/predict", json=example["value"]).json()
            for example in body["content"]["application/json"]["examples"].values()
        ]
        assert list((tmp_path / "models").iterdir()) == []
        arriving.rename(tmp_path / "models/mci")

        def answer():
            with suppress(httpx.TransportError):
                reply = server.client.post("/predict", json=real, headers={"Connection": "close"})
                return reply.status_code != 503 and reply.json()

        versions = {eventually(answer)["version"] for _ in range(10)}
        assert [model["name"] for model in server.client.get("/models").json()["models"]] == ["mci"]
    assert versions == {current_version(tmp_path / "models/mci")}
    exported = run("records", "export", "--records", tmp_path / "records/records.db").stdout
    assert [row["version"] for row in parse_csv(exported)] == [*versions] * 10
    (typical,) = (each for each in shown if each["positive_class"] is None)
    assert [p["predicted_class"] for p in typical["predictions"]] == ["VaD", "LBD", "FTD"]
    for example in (each for each in shown if each is not typical):
        positive, negative, unsure = example["predictions"]
        assert example["rule"] == "blend"
        assert positive["predicted_class"] == example["positive_class"]
        assert (negative["reason"], unsure["reason"]) == (None, "below_threshold")
        assert negative["predicted_class"] != positive["predicted_class"]
        assert unsure["next_tests"][0]["chance_of_answer"] > 0.1
    simulated = {m["name"]: m["simulated"] for m in listing}
    assert simulated == {"breast-cancer": False, "differential": True, "mci": True}
    assert [p["predicted_class"] for p in answers] == ["cMCI", "unpredictable", "unpredictable"]
    assert [p["visits_used"] for p in answers] == [1, 3, 3]
    risks = [p["risk"]["probability"] for p in answers]
    assert risks == pytest.approx([0.98, 0.88, 0.18], abs=0.03)
    assert undecided["possible_classes"] == ["LBD", "AD"]
    assert undecided["probabilities"]["LBD"] == pytest.approx(0.763, abs=0.03)
    assert list((tmp_path / "scratch").glob("reticent-demo-*")) == []
