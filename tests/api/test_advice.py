"""No message asks an HTTP caller, or a person on the page, for a flag or a command."""

import ast
import re

import pytest

from reticent.advice import UPLOAD_OPTIONS, without_flags
from reticent.persistence.storage import load_model
from reticent.schemas.notices import Notice
from reticent.schemas.records import OutcomeTableOptions
from reticent.schemas.tables import TableOptions
from reticent.serving.notices import served
from reticent.serving.registry.descriptions import describe
from reticent.wording.notices import doubts, operations
from tests.support import ROOT, as_csv, features_of, make_records

PACKAGE = ROOT / "service/reticent"
FLAG = re.compile(r"(?<![\w-])--[a-z]|\breticent [a-z]|\w=true")

# The errors of these files end a command, or a server's start. No request can meet them.
COMMANDS_ONLY = (
    "api/auth/tokens.py",
    "api/server.py",
    "backup/",
    "cli/",
    "cohort/assembly.py",
    "cohort/columns/features.py",
    "cohort/external.py",
    "cohort/history_file.py",
    "cohort/labelling/",
    "cohort/timeline.py",
    "ehr/bulk/",
    "evaluation/",
    "records/db/",
    "study/",
    "training/parallel.py",
    "training/thresholds/",
    "wording/notices/scoring.py",
)
# What these say goes out as it is written.
SPOKEN_AS_WRITTEN = (
    "api/",
    "ehr/",
    "serving/",
    "wording/answers.py",
    "wording/notices/patients.py",
)
EXCEPTIONS = (
    "A key from `reticent keys create`",  # the API's reference says where keys come from
    "The provider must send people back",  # which stops a server from starting
    "as curl's --data-binary does",
    "To stop serving a model",  # a refused model's reason, which is served without it
    "--decimal . or --decimal ,",  # which has a public form of its own
    "or bounds = ",  # the second half of a message, which is tested whole below
    ", or give --no-X",  # likewise; the flags that it makes are options
    "The default, --rule blend, allows",  # likewise the last sentence of a warning
)


def text_of(node):
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.FormattedValue):
        return "--flag" if ast.unparse(node.value).startswith("flag(") else "X"
    return "".join(map(text_of, node.values))


def messages(node):
    """Yield the texts in some code that are not docstrings."""
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    if is_text or isinstance(node, ast.JoinedStr):
        yield text_of(node)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from messages(child)


def test_every_message_that_can_be_served_can_do_without_its_flags():
    """If this fails, give the advice with the flag a sentence of its own, after the finding."""
    wrong, flagged = [], 0
    for path in PACKAGE.rglob("*.py"):
        name = path.relative_to(PACKAGE).as_posix()
        if name.startswith(COMMANDS_ONLY):
            continue
        for message in filter(FLAG.search, messages(ast.parse(path.read_text()))):
            if message.startswith("--") or any(words in message for words in EXCEPTIONS):
                continue
            flagged += 1
            if name.startswith(SPOKEN_AS_WRITTEN) or FLAG.search(
                without_flags(message, UPLOAD_OPTIONS)
            ):
                wrong.append((name, message))
    assert flagged > 30
    assert wrong == []


def test_no_reply_gains_warnings_unnoticed(server):
    """Pass a new reply's warnings through ``served``, and list it here."""
    schemas = server.client.get("/openapi.json").json()["components"]["schemas"]
    assert {name for name, schema in schemas.items() if "schemas/Notice'" in str(schema)} == {
        *("ImportedOutcomes", "ModelDetail", "Monitoring", "ShadowComparison", "TableResponse"),
        "OutcomePreview",
        *("Alarms", "Erased"),  # which only state findings
    }


def test_each_option_is_a_parameter_of_an_upload():
    parameters = TableOptions.model_fields | OutcomeTableOptions.model_fields
    assert {option.replace("-", "_") for option in UPLOAD_OPTIONS} <= parameters.keys()


@pytest.mark.parametrize(
    "name", ["--id", "a. Use --sheet", "it's --drop", "\"'. Run reticent train", "x\\"]
)
def test_a_users_own_text_is_never_rewritten(name):
    (notice,) = served([doubts.looks_like_id(name)], UPLOAD_OPTIONS[:1])
    assert notice.message == f"Column {name!r} looks like an id."
    group = Notice("groups_checked", f"All is well. Where {name} is 1, it is not.")
    assert served([group]) == [group]


def test_monitoring_keeps_the_advice_that_needs_no_command():
    notice = operations.no_export(3)
    assert "`reticent charts score`" in notice.message
    assert served([notice])[0].message.endswith("the risk. A whole export must be scored.")


@pytest.mark.parametrize("fixture", ["format-2", "format-2-notes", "format-3"])
def test_the_warnings_that_older_models_stored_lose_only_their_flags(fixture):
    saved = load_model(ROOT / "tests/fixtures/models" / fixture)
    stored = saved.model.metadata.notices
    assert any("train with --" in notice.message for notice in stored)
    assert [notice.message for notice in describe(saved).warnings] == [
        notice.message.partition(" For a rule-out")[0] for notice in stored
    ]


def test_an_http_caller_is_told_of_options_and_never_of_flags(server):
    patient = features_of(make_records(1)[0])

    def upload(content, **options):
        query, accept = {"model": "clinic", **options}, {"Accept": "application/json"}
        return server.client.post("/predict/table", params=query, content=content, headers=accept)

    accented = as_csv([patient | {"--sheet": "Zoë"}]).encode("cp1252")
    said = [notice["message"] for notice in upload(accented).json()["warnings"]]
    assert said[0].endswith("If accents look wrong, give another with the encoding option.")
    assert "The model does not know these columns and ignores them: '--sheet'." in said
    bound = patient | {"tau": "<0.6"}
    request = {"model": "clinic", "patients": [{"features": bound}]}
    for refused in (upload(as_csv([bound])), server.client.post("/predict", json=request)):
        (problem,) = refused.json()["error"]["problems"]
        assert problem["message"] == "this is a bound, not a number. Write a number"
