"""``reticent serve`` and ``reticent demo``."""

import signal
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from reticent.api.settings import ENVIRONMENT_PREFIX, Settings
from reticent.cli.console import progress_bar, say
from reticent.cli.options import given
from reticent.cli.records import Records
from reticent.errors import ReticentError
from reticent.model.catalogue import model_folders
from reticent.model.demo import demo_cohorts
from reticent.model.parallel import Workers
from reticent.model.storage import save_model
from reticent.model.training import train_model

Host = Annotated[
    str | None, typer.Option(metavar="H", help="The address to listen on. [default: 127.0.0.1]")
]
Port = Annotated[int | None, typer.Option(metavar="N", min=0, max=65535, help="[default: 8000]")]


def serve(
    models: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of models. [default: models]")
    ] = None,
    records: Records = None,
    host: Host = None,
    port: Port = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Server processes. [default: 1]")
    ] = None,
    demo_if_empty: Annotated[
        bool, typer.Option("--demo-if-empty", help="Serve the demo if the folder has no models.")
    ] = False,
) -> None:
    """Serve the current version of every model in a folder, and each new one as it comes."""
    from reticent.api import server

    settings = _settings(models=models, records=records, host=host, port=port, workers=workers)
    if demo_if_empty and not model_folders(settings.models):
        say(f"There are no models in {settings.models}, so the demo is served.")
        _serve_demo(settings)
    else:
        server.serve(settings)


def demo(host: Host = None, port: Port = None, records: Records = None) -> None:
    """Train two demonstration models in a temporary folder and serve them."""
    _serve_demo(_settings(host=host, port=port, records=records))


def _serve_demo(settings: Settings) -> None:
    from reticent.api import server

    server.check_address(settings)
    # uvicorn passes SIGTERM on once it has stopped. As an exit, it lets the folder be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="reticent-demo-") as folder:
        for name, cohort, study in demo_cohorts():
            with progress_bar(f"Training {name}") as progress:
                # In this process: idle fitting workers would outstay these few seconds.
                model = train_model(cohort, study, Workers(1, progress))
            save_model(model, Path(folder) / name)
        say(f"Try it at http://{settings.host}:{settings.port}/docs")
        places: dict[str, Any] = {"models": Path(folder)}
        if "records" not in settings.model_fields_set:
            places["records"] = str(Path(folder) / "records.db")
        server.serve(settings.model_copy(update=places))


def _settings(**flags: Any) -> Settings:
    try:
        return Settings(**given(**flags))
    except ValidationError as error:
        problems = (
            f"{ENVIRONMENT_PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()
        )
        raise ReticentError("; ".join(problems) + ".") from None
