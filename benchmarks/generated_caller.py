"""Run by ``benchmarks.clients``, beside the Python client that it generates."""

import importlib
import io
import json
import sys
import typing
from pathlib import Path

from generated import Client
from generated.types import File


def argument(step: dict, function: typing.Callable) -> dict:
    if "file" in step:
        return {"body": File(io.BytesIO(step["file"].encode()))}
    if "body" not in step:
        return {}
    kind = typing.get_type_hints(function)["body"]
    return {"body": (typing.get_args(kind) or [kind])[0].from_dict(step["body"])}


client = Client(sys.argv[1], raise_on_unexpected_status=True, httpx_args={"trust_env": False})
for step in json.loads(Path("plan.json").read_text()):
    (file,) = Path("generated/api").glob(f"*/{step['id']}.py")
    function = importlib.import_module(".".join(file.with_suffix("").parts)).sync_detailed
    given = step["params"] | step.get("query", {}) | argument(step, function)
    reply = function(client=client, **given)
    assert (reply.status_code, reply.parsed is None) == (200, False), (
        step["id"],
        reply.status_code,
    )
