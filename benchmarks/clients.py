"""Python and TypeScript clients, generated from the OpenAPI document, call every operation.

python -m benchmarks.clients

It installs the generators in a temporary folder, so it needs the package registries, and npm.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from benchmarks.load import running
from reticent.persistence.storage import load_model
from reticent.records.db.store import Store
from tests.ehr.charts import STUDY, bundle, call, person
from tests.support import as_csv, make_records, newcomers, record, train

_CALLER = Path(__file__).with_name("generated_caller.py")
_NODE_PACKAGES = ("openapi-typescript@7", "openapi-fetch@0.14", "typescript@5")


def calls(prediction: str, version: str) -> dict[str, dict]:
    """What each operation needs beyond a model's name. Optional fields are left out on purpose."""
    said = {"card": prediction, "outcome": "accepted", "outcomeTimestamp": "2020-01-01T00:00:00Z"}
    reported = {"body": {"outcomes": [{"prediction_id": prediction, "outcome": "stable"}]}}
    table = {"file": f"prediction_id,outcome\n{prediction},stable\n"}
    nobody = {"query": {"patient": "nobody"}}
    return {
        "predict": {"body": {"patients": [{"features": {"age": 80, "mmse": 18}}]}},
        "predict_table": {"file": as_csv(newcomers(3, 2))},
        "report_outcomes": reported,
        "preview_outcomes": reported,
        "report_outcome_table": table,
        "preview_outcome_table": table,
        "assess_bundle": {"body": bundle(*person())},
        "read_bundle": {"body": bundle(*person())},
        "call_service": {"body": call(*person())},
        "give_feedback": {"body": {"feedback": [said]}},
        "acknowledge_model_alarm": {"body": {"version": version, "alarm": "drift"}},
        "erase_predictions": nobody,
        "list_outcomes": nobody,
        "get_revision": nobody,
        "withdraw_prediction": {"body": {"reason": "Another patient's values."}},
    }


def plan(document: dict, prediction: str, version: str) -> list[dict]:
    needs, known = calls(prediction, version), {"name": "memory", "prediction_id": prediction}
    return [
        {
            "id": operation["operationId"],
            "method": method.upper(),
            "path": path,
            "type": next(iter(operation["responses"]["200"]["content"])),
            "params": {name: value for name, value in known.items() if f"{{{name}}}" in path},
        }
        | needs.get(operation["operationId"], {})
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]


def in_python(folder: Path, url: str) -> None:
    programs = folder / "venv/bin"
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    for command in (
        [sys.executable, "-m", "venv", "venv"],
        [programs / "pip", "install", "--quiet", "openapi-python-client"],
        [
            programs / "openapi-python-client",
            "generate",
            "--path",
            "openapi.json",
            "--meta",
            "none",
            "--output-path",
            "generated",
        ],
        [programs / "python", _CALLER, url],
    ):
        subprocess.run(
            command, cwd=folder, env=environment | {"PYTHONPATH": str(folder)}, check=True
        )


def in_typescript(folder: Path, url: str, steps: list[dict]) -> None:
    """Each call is written out, so that the compiler checks it against the generated types."""
    lines = [
        'import createClient from "openapi-fetch";',
        'import type { paths } from "./schema.js";',
        f"const client = createClient<paths>({{ baseUrl: {json.dumps(url)} }});",
        "function check(name: string, { response }: { response: Response }) {",
        "  if (!response.ok) throw new Error(`${name}: ${response.status}`);",
        "}",
    ]
    for step in steps:
        params = {k: v for k, v in (("path", step["params"]), ("query", step.get("query"))) if v}
        options = [
            f"params: {json.dumps(params)}",
            *['parseAs: "blob"'] * ("json" not in step["type"]),
        ]
        if "body" in step:
            options.append(f"body: {json.dumps(step['body'])}")
        if "file" in step:
            options += [f"body: {json.dumps(step['file'])}", "bodySerializer: (file) => file"]
        sent = f'client.{step["method"]}("{step["path"]}", {{ {", ".join(options)} }})'
        lines.append(f'check("{step["id"]}", await {sent});')
    (folder / "caller.mts").write_text("\n".join(lines))
    for command in (
        ["npm", "install", "--silent", "--no-audit", "--prefix", ".", *_NODE_PACKAGES],
        ["npx", "openapi-typescript", "openapi.json", "--output", "schema.d.ts"],
        ["npx", "tsc", "--strict", "--target", "es2022", "--module", "nodenext", "caller.mts"],
        ["node", "caller.mjs"],
    ):
        subprocess.run(command, cwd=folder, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch), train(make_records(200), **STUDY)
        model.save(folder / "models/memory")
        model.save(folder / "models/memory", shadow=True)
        saved = load_model(folder / "models/memory")
        with Store(folder / "records.db") as store:
            entries = record(store, saved, [p | {"age": 99} for p in newcomers(150, 1)])
        flags = "--models", str(folder / "models"), "--records", str(folder / "records.db")
        with running(folder, "reticent", "serve", *flags) as server:
            document = httpx.get(f"{server.url}/openapi.json", trust_env=False).json()
            steps = plan(document, entries[0].id, saved.version)
            for name, content in (("openapi.json", document), ("plan.json", steps)):
                (folder / name).write_text(json.dumps(content))
            in_python(folder, server.url)
            in_typescript(folder, server.url, steps)
    print(f"Both clients called all {len(steps)} operations, and read their answers.")


if __name__ == "__main__":
    main()
