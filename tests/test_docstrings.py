"""The public functions' types, parameters and examples."""

import doctest
import inspect
import re
import subprocess
import sys
import tomllib

import pandas as pd
import pytest
import tomli_w

import reticent
from reticent.persistence.mappings import publish_mapping
from reticent.study.fhir import FhirMapping
from tests.simulations import exports
from tests.support import QUICK_FITS, ROOT, make_records, serving, write_csv

FUNCTIONS = {name: getattr(reticent, name) for name in reticent.__all__ if name.islower()} | {
    f"{kind.__name__}.{name}": getattr(member, "fget", getattr(member, "func", member))
    for kind in (reticent.Model, reticent.Report, reticent.Client)
    for name, member in vars(kind).items()
    if not name.startswith("_")
}
DOCUMENTED = FUNCTIONS | {"Client": reticent.Client, "Classifier": reticent.ReticentClassifier}
WITH_EXAMPLES = [name for name, member in DOCUMENTED.items() if ">>>" in member.__doc__]


def simulated(seed):
    return [
        {"id": f"{seed}-{row['id']}"} | {name: row[name] for name in ("age", "mmse", "outcome")}
        for row in make_records(200, seed, labels=("sMCI", "cMCI"))
    ]


@pytest.fixture(scope="module")
def setting(tmp_path_factory):
    """The folder and the names that the examples take for granted."""
    folder = tmp_path_factory.mktemp("examples")
    write_csv(folder / "cohort.csv", simulated(0))
    write_csv(folder / "site.csv", simulated(1))
    study = {"data": "cohort.csv", "target": "outcome", "id": "id", "rule": "ridge:platt"}
    (folder / "study.toml").write_text(tomli_w.dumps(study | QUICK_FITS | {"folds": 3}))
    (folder / "mapping.toml").write_text(exports.STUDY)
    exports.simulate(5).write_export(folder / "export")
    model = reticent.train(folder / "study.toml", jobs=1)
    model.save(folder / "models/example")
    mapping = tomllib.loads(exports.STUDY)["fhir"]
    mapping["features"] = {name: mapping["features"][name] for name in ("age", "mmse")}
    mapping |= {"diagnosis": True, "events": None}
    publish_mapping(folder / "models/example", FhirMapping.model_validate(mapping))
    names = {"reticent": reticent, "model": model, "cohort": pd.DataFrame(simulated(0))}
    with serving(folder, "serve") as server:
        yield folder, names | {"url": str(server.client.base_url)}


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=pytest.mark.slow) if n == "evaluate" else n for n in WITH_EXAMPLES],
)
def test_the_example_gives_what_it_shows(name, setting, monkeypatch):
    folder, names = setting
    monkeypatch.chdir(folder)
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, 0)
    assert doctest.DocTestRunner(verbose=False).run(example).failed == 0


def test_every_top_level_function_has_an_example():
    assert {name for name in DOCUMENTED if "." not in name} <= set(WITH_EXAMPLES)


@pytest.mark.parametrize("name", [*FUNCTIONS, "Client"])
def test_every_parameter_is_typed_and_described(name):
    parameters = dict(inspect.signature(DOCUMENTED[name]).parameters)
    parameters.pop("self", None)
    assert [key for key in parameters if f"``{key}``" not in DOCUMENTED[name].__doc__] == []
    vague = ("typing.Any", str(inspect.Parameter.empty))
    assert [key for key, value in parameters.items() if str(value.annotation) in vague] == []


def test_what_is_returned_is_exported():
    types = [function.__annotations__["return"] for function in FUNCTIONS.values()]
    types += [
        getattr(kind, "__origin__", kind) if hasattr(kind, "__metadata__") else kind
        for kind in reticent.Prediction.__annotations__.values()
    ]
    named = set(re.findall(r"reticent[\w.]*\.(\w+)", str(types)))
    assert {"Equation", "Notice", "Risk"} <= named <= set(reticent.__all__)
    assert [getattr(reticent, name).__name__ for name in reticent.__all__] == reticent.__all__


def test_the_package_knows_its_version_without_loading_a_library():
    code = "import sys, reticent; print(reticent.__version__, *sys.modules)"
    version, *loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert version == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert not {"numpy", "pydantic", "httpx"} & set(loaded)
