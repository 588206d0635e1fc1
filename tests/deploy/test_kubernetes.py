"""The manifests, as Kustomize builds them. No cluster is involved."""

import os
from pathlib import Path
from unittest import mock

import kubernetes_validate
import pytest
import yaml

from reticent.serving.settings import Settings
from tests.deploy.programs import DEPLOY, output_of
from tests.support import run


@pytest.fixture(scope="module")
def resources():
    return list(yaml.safe_load_all(output_of("kustomize", "build", DEPLOY / "kubernetes")))


@pytest.fixture(scope="module")
def pods(resources):
    workloads = [each for each in resources if each["kind"] in ("Deployment", "CronJob")]
    return {
        each["metadata"]["name"]: each["spec"].get("jobTemplate", each)["spec"]["template"]
        for each in workloads
    }


def only(resources, kind):
    (found,) = (each for each in resources if each["kind"] == kind)
    return found


def container(pod):
    (found,) = pod["spec"]["containers"]
    return found


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_they_fit_the_schemas_of_kubernetes(resources, version):
    assert {kubernetes_validate.validate(each, version, strict=True) for each in resources} == {
        version
    }


def test_every_pod_has_one_image_one_user_and_no_privileges(pods):
    server = pods["reticent"]
    assert server["spec"]["securityContext"]["runAsNonRoot"]
    assert container(server)["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    for pod in pods.values():
        assert pod["spec"]["securityContext"] == server["spec"]["securityContext"]
        for part in ("image", "securityContext", "envFrom"):
            assert container(pod)[part] == container(server)[part]
        assert pod["spec"]["enableServiceLinks"] is False  # or RETICENT_PORT would be tcp://...


def test_the_tools_alone_write_models_and_the_server_cannot_see_backups(resources, pods):
    claims = {r["metadata"]["name"] for r in resources if r["kind"] == "PersistentVolumeClaim"}
    found = {}
    for name, pod in pods.items():
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in container(pod)["volumeMounts"]:
            if claim := volumes[mount["name"]].get("persistentVolumeClaim"):
                assert claim["claimName"] in claims
                found[name, mount["mountPath"]] = "read" if mount.get("readOnly") else "write"
    assert found == {
        ("reticent", "/models"): "read",
        ("reticent", "/secrets"): "read",
        ("reticent-backup", "/secrets"): "read",
        ("reticent-tools", "/secrets"): "write",
        ("reticent-backup", "/models"): "read",
        ("reticent-backup", "/backups"): "write",
        ("reticent-tools", "/models"): "write",
        ("reticent-tools", "/backups"): "write",
    }


def test_the_settings_are_for_production_and_find_the_records_in_the_secret(
    resources, pods, tmp_path
):
    given = only(resources, "ConfigMap")["data"]
    for pod in pods.values():
        (secret,) = (volume["name"] for volume in pod["spec"]["volumes"] if "secret" in volume)
        mounts = {mount["name"]: mount["mountPath"] for mount in container(pod)["volumeMounts"]}
        assert Path(given["RETICENT_RECORDS_FILE"]).parent == Path(mounts[secret])
    (tmp_path / "url").write_text(f"{tmp_path / 'named.db'}\n")
    here = given | {"RETICENT_RECORDS_FILE": str(tmp_path / "url")}
    # The image names a SQLite file of its own, which must lose.
    run("keys", "create", "ward", environment=here | {"RETICENT_RECORDS": str(tmp_path / "own.db")})
    assert [file.name for file in tmp_path.glob("*.db")] == ["named.db"]
    with mock.patch.dict(os.environ, here, clear=True):
        assert Settings().production


def test_prometheus_finds_the_replicas_that_are_not_ready(resources):
    scraping = yaml.safe_load((DEPLOY / "prometheus/prometheus-kubernetes.yml").read_text())
    (service,) = (r for r in resources if r.get("spec", {}).get("publishNotReadyAddresses"))
    name = "{name}.{namespace}.svc.cluster.local".format(**service["metadata"])
    assert scraping["scrape_configs"][0]["dns_sd_configs"][0]["names"] == [name]
    assert service["spec"]["clusterIP"] == "None"


def test_the_services_and_the_budget_select_the_replicas_alone(resources, pods):
    selectors = [each["spec"]["selector"] for each in resources if each["kind"] == "Service"]
    selectors.append(only(resources, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"])
    for selector in selectors:
        chosen = [n for n, p in pods.items() if selector.items() <= p["metadata"]["labels"].items()]
        assert chosen == ["reticent"]


def test_a_real_server_answers_the_probes(pods, server):
    for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
        path = container(pods["reticent"])[kind]["httpGet"]["path"]
        assert server.client.get(path).status_code == 200


def selects(selector, labels):
    expressions = selector.get("matchExpressions", [])
    assert {each["operator"] for each in expressions} <= {"In"}
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(each["key"]) in each["values"] for each in expressions
    )


def peer_name(peer):
    if "ipBlock" in peer:
        return peer["ipBlock"]["cidr"]
    namespace = peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"]
    (pod,) = peer["podSelector"]["matchLabels"].values() if "podSelector" in peer else "*"
    return f"{namespace}/{pod}"


def allowed(resources, pod, direction):
    """What the policies add up to. No policy, no peers or no ports would allow everything."""
    policies = [
        each["spec"]
        for each in resources
        if each["kind"] == "NetworkPolicy"
        and direction in each["spec"]["policyTypes"]
        and selects(each["spec"]["podSelector"], pod["metadata"]["labels"])
    ]
    assert policies
    found = set()
    for rule in (rule for policy in policies for rule in policy.get(direction.lower(), [])):
        peers, ports = rule["to" if direction == "Egress" else "from"], rule["ports"]
        assert peers
        assert ports
        found |= {(peer_name(peer), p["protocol"], p["port"]) for peer in peers for p in ports}
    return found


def test_only_the_ingress_and_prometheus_can_connect_and_only_to_the_server(resources, pods):
    (port,) = (each["containerPort"] for each in container(pods["reticent"])["ports"])
    assert {name: allowed(resources, pod, "Ingress") for name, pod in pods.items()} == {
        "reticent": {("ingress/*", "TCP", port), ("monitoring/prometheus", "TCP", port)},
        "reticent-tools": set(),
        "reticent-backup": set(),
    }


def test_every_pod_reaches_dns_and_the_database_and_the_server_alone_more(resources, pods):
    dns = {("kube-system/kube-dns", protocol, 53) for protocol in ("UDP", "TCP")}
    common = dns | {("192.0.2.1/32", "TCP", 5432)}
    assert {name: allowed(resources, pod, "Egress") for name, pod in pods.items()} == {
        "reticent": common | {("192.0.2.2/32", "TCP", 443), ("192.0.2.3/32", "TCP", 443)},
        "reticent-tools": common,
        "reticent-backup": common,
    }
