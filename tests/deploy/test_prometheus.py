"""The alerts and the dashboard's queries, read by Prometheus's own tool."""

import json
import re
import shutil

import pytest
import yaml

from tests.deploy.programs import DEPLOY, output_of
from tests.support import ROOT

FOLDER = DEPLOY / "prometheus"
GROUPS = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
DASHBOARD = (DEPLOY / "grafana/reticent.json").read_text()


def test_the_alerts_pass_their_cases():
    output_of("promtool", "test", "rules", "alerts.test.yml", folder=FOLDER)


def test_every_alert_has_a_case_where_it_fires_and_one_where_it_is_silent():
    cases = yaml.safe_load((FOLDER / "alerts.test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    tried = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert tried == {(name, fires) for name in ALERTS for fires in (True, False)}


def test_every_alert_points_to_a_section_of_the_runbook():
    page = "docs/guides/runbook.md"
    headings = re.findall(r"^#+ (.+)", (ROOT / page).read_text(), re.MULTILINE)
    anchors = (re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)
    named = {rule["annotations"]["runbook"] for rule in ALERTS.values()}
    assert named - {f"{page}#{anchor}" for anchor in anchors} == set()


@pytest.mark.parametrize("name", ["prometheus.yml", "prometheus-kubernetes.yml"])
def test_the_scrape_examples_are_valid(tmp_path, name):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    (tmp_path / "reticent.key").touch()
    said = output_of("promtool", "check", "config", name, folder=tmp_path)
    assert f"{len(ALERTS)} rules found" in said


def test_the_dashboards_queries_parse(tmp_path):
    targets = [t for panel in json.loads(DASHBOARD)["panels"] for t in panel.get("targets", [])]
    rules = [
        {"record": f"query{number}", "expr": target["expr"].replace("$__rate_interval", "2m")}
        for number, target in enumerate(targets)
    ]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    said = output_of("promtool", "check", "rules", "rules.yml", folder=tmp_path)
    count = DASHBOARD.count('"expr"')
    assert f"{count} rules found" in said


def test_the_queries_name_only_what_a_real_server_exposes(server):
    kinds = re.findall(r"^# TYPE (\w+) (\w+)", server.client.get("/metrics").text, re.MULTILINE)
    exposed = {name + "_bucket" * (kind == "histogram") for name, kind in kinds}
    queries = DASHBOARD + " ".join(rule["expr"] for rule in ALERTS.values())
    assert set(re.findall(r"reticent_\w+", queries)) - exposed == set()
