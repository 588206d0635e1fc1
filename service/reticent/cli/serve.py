"""``reticent serve`` and ``reticent demo``."""

import logging
import multiprocessing
import signal
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from reticent.cli.console import progress_bar
from reticent.cli.options import Records
from reticent.errors import ReticentError
from reticent.model.trained import TrainedModel
from reticent.persistence.storage import save_model
from reticent.persistence.versions import model_folders
from reticent.serving.settings import ENVIRONMENT_PREFIX, Settings
from reticent.training.demo import demo_cohorts
from reticent.training.parallel import Workers
from reticent.training.train import train_model

logger = logging.getLogger("reticent")

_access = partial(typer.Option, rich_help_panel="Who may call")
_ehr = partial(typer.Option, rich_help_panel="EHRs")
_network = partial(typer.Option, rich_help_panel="The network")

Host = Annotated[str | None, _network(metavar="H", help="Where to listen. [default: 127.0.0.1]")]
Port = Annotated[int | None, _network(metavar="N", min=0, max=65535, help="[default: 8000]")]
PublicUrl = Annotated[str | None, _network(metavar="URL", help="The address that callers use.")]
Pem = Annotated[Path | None, _network(metavar="FILE", help="In PEM.")]
Unauthenticated = Annotated[
    bool, _access("--allow-unauthenticated", help="Listen beyond loopback though there is no key.")
]
Origins = Annotated[
    list[str] | None,
    _access("--cors-origin", metavar="URL", help="A site whose pages may call. May be repeated."),
]
CdsClients = Annotated[
    Path | None, _ehr(metavar="FILE", help="The CDS Hooks clients to trust, in TOML.")
]


def serve(
    context: typer.Context,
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
    production: Annotated[
        bool, _access("--production", help="Require credentials, and never serve the demo.")
    ] = False,
    require_auth: Annotated[
        bool, _access("--require-auth", help="Require credentials though there is no key.")
    ] = False,
    oidc: Annotated[
        Path | None, _access(metavar="FILE", help="The OpenID Connect provider, in TOML.")
    ] = None,
    allow_unauthenticated: Unauthenticated = False,
    cors_origins: Origins = None,
    cds_clients: CdsClients = None,
    public_url: PublicUrl = None,
    fhir_servers: Annotated[
        list[str] | None,
        _ehr("--fhir-server", metavar="URL", help="One to fetch from. May be repeated."),
    ] = None,
    root_path: Annotated[
        str | None, _network(metavar="PATH", help="The prefix under which a proxy serves it.")
    ] = None,
    log_format: Annotated[
        str | None, typer.Option(metavar="text|json", help="[default: text]")
    ] = None,
    tls_cert: Pem = None,
    tls_key: Pem = None,
    tls_client_ca: Pem = None,
) -> None:
    """Serve the current version of every model in a folder, and each new one as it comes."""
    from reticent.api import server

    settings = _settings(context)
    if demo_if_empty and not settings.production and not model_folders(settings.models):
        server.start_logs(settings)
        logger.warning("There are no models in %s, so the demo is served.", settings.models)
        _serve_demo(settings)
    else:
        server.serve(settings)


def demo(
    context: typer.Context,
    host: Host = None,
    port: Port = None,
    records: Records = None,
    allow_unauthenticated: Unauthenticated = False,
    cors_origins: Origins = None,
    cds_clients: CdsClients = None,
    public_url: PublicUrl = None,
) -> None:
    """Train three demonstration models in a temporary folder and serve them."""
    settings = _settings(context)
    if settings.production:
        raise ReticentError(f"The demo is never served with {ENVIRONMENT_PREFIX}PRODUCTION.")
    with tempfile.TemporaryDirectory(prefix="reticent-demo-") as folder:
        if "records" not in settings.model_fields_set:
            settings.records = str(Path(folder) / "records.db")
        _serve_demo(settings)


def _serve_demo(settings: Settings) -> None:
    from reticent.api import server

    server.check(settings)
    # uvicorn passes SIGTERM on once it has stopped. As an exit, it lets the folder be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="reticent-demo-") as folder:
        _train_apart(Path(folder))
        server.start_logs(settings)
        logger.info("Try it at %s/ and %s/docs", settings.listening_url, settings.listening_url)
        server.serve(settings.model_copy(update={"models": Path(folder)}))


def _train_apart(folder: Path) -> None:
    """In a process of its own, or the server would keep training's 150 MB for good."""
    trainer = multiprocessing.get_context("spawn").Process(target=_train_demo, args=(folder,))
    trainer.start()
    try:
        trainer.join()
    finally:
        trainer.kill()
        trainer.join()
    if trainer.exitcode:
        raise ReticentError("The demonstration models could not be trained.")


def _without_digests(model: TrainedModel) -> TrainedModel:
    """Made-up patients need no secret, and a container may have nowhere to keep one."""
    first, *others = (
        each.model_copy(update={"fitted_on": ""})
        for each in (model.metadata, *model.metadata.others)
    )
    return replace(model, metadata=first.model_copy(update={"others": tuple(others)}))


def _train_demo(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends this
    try:
        for name, cohort, study in demo_cohorts():
            with progress_bar(f"Training {name}") as progress:
                model = train_model(cohort, study, Workers(1, progress))
            save_model(_without_digests(model), folder / name)
    except ReticentError as error:
        sys.exit(str(error))


def _settings(context: typer.Context) -> Settings:
    given = {k: v for k, v in context.params.items() if v is not False and v not in (None, ())}
    try:
        return Settings(**{k: v for k, v in given.items() if k in Settings.model_fields})
    except ValidationError as error:
        problems = (
            f"{ENVIRONMENT_PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()
        )
        raise ReticentError("; ".join(problems).replace("Value error, ", "") + ".") from None
