import re

import pytest

from reticent.study.schema import Flag, Study
from tests.support import run


def panels(*command):
    """The flags or commands that the help lists under each heading."""
    blocks = run(*command, "--help").stdout.split("\n\n")
    titled = [block.partition(":\n") for block in blocks if re.match(r"\S.*:\n", block)]
    return {title: re.findall(r"^  (\S+)", rows, re.MULTILINE) for title, _, rows in titled}


def test_commands_are_listed_by_task():
    listed = panels()
    assert listed["Make a model"] == ["inspect", "train", "recalibrate"]
    assert listed["Predict"] == ["predict", "serve", "mapping", "charts"]
    assert "Commands" not in listed


@pytest.mark.parametrize(
    "command", ["inspect", "train", "evaluate", "validate", "recalibrate", "replay", "serve"]
)
def test_no_panel_is_a_long_run_of_flags(command):
    assert max(map(len, panels(command).values())) <= 10


def test_evaluate_takes_every_key_that_has_a_flag():
    declared = {
        "--" + (flag.name or key).replace("_", "-")
        for key, field in Study.model_fields.items()
        for flag in field.metadata
        if isinstance(flag, Flag)
    }
    listed = panels("evaluate")
    assert listed["When to answer"] == ["--threshold", "--sensitivity", "--specificity"]
    assert declared <= {flag for flags in listed.values() for flag in flags}
