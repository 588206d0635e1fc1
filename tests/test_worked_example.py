"""The guides' own commands and programs, run as they are printed."""

import re
import shlex
import shutil
import tomllib

import pytest
import tomli_w

import reticent
from tests.simulations.cohorts import DATA
from tests.support import QUICK_FITS, ROOT, make_records, needs_data, run, serving, train


def blocks(guide, heading="# "):
    """The guide's fenced blocks from that heading on, each with its language."""
    text = (ROOT / "docs/guides" / guide).read_text().partition(heading)[2]
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@needs_data
def test_from_a_public_cohort_to_a_served_model(tmp_path, capsys):
    shutil.copy(DATA / "pbcseq.csv", tmp_path)
    (_, preparing), (_, study), *commands, (_, asking), (_, answer) = blocks("worked-example.md")
    exec(preparing, {})
    (tmp_path / "pbc.toml").write_text(study + tomli_w.dumps(QUICK_FITS))  # with fewer trees
    lines = [shlex.split(line) for _, block in commands for line in block.splitlines()]
    said = {words[1]: run(*words[1:]) for words in lines}
    assert list(said) == ["evaluate", "train", "validate", "equation", "effects", "recalibrate"]
    assert "TRIPOD+AI" in (tmp_path / "report/report.html").read_text()
    assert re.search(r"\(AUC 0\.9\d\) but are too high", said["validate"].stdout)
    assert re.search(r"Mean risk +2[2-4]\.\d% +1[5-7]\.\d%", said["recalibrate"].stdout)
    assert "20 of class 'death'" in said["recalibrate"].stderr
    formula = blocks("publishing.md")[0][1].partition("A bracket")[0]
    assert re.sub(r"(\.\d\d)\d+", r"\1", formula) in re.sub(
        r"(\.\d\d)\d+", r"\1", said["equation"].stdout
    )
    with serving(tmp_path, "serve") as server:
        exec(asking.replace("8000", str(server.port)), {})
        assert len(server.client.get("/models").json()["models"]) == 2
    assert capsys.readouterr().out == answer


@pytest.mark.slow
def test_the_scikit_learn_guide(capsys):
    (_, program), (_, printed), *_ = blocks("library.md", "## Using scikit-learn")
    exec(program, {})
    assert capsys.readouterr().out == printed
    assert reticent.load("models/breast").classes == ("1", "0")


def test_the_equation_of_the_guide_to_own_models():
    _, (_, study), _ = blocks("own-models.md")
    model = train(make_records(100), **tomllib.loads(study), rule="equation:dpe")
    patient = {"age": 74, "mmse": 22, "tau": 3, "sex": "male"}  # whose log-odds are 0
    assert model.predict(patient)[0].risk.probability == pytest.approx(0.5)
