"""``reticent serve`` and ``reticent demo``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from reticent.cli.options import Records
from reticent.errors import ReticentError
from reticent.persistence.versions import model_folders
from reticent.serving.settings import ENVIRONMENT_PREFIX, Settings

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
        bool,
        typer.Option("--demo-if-empty", help="Serve the demo until there is a model or a key."),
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
    from reticent.records.db.store import Store
    from reticent.records.demo import refuse_demo_records

    settings = _settings(context)
    is_empty = not model_folders(settings.models)
    with Store(settings.records) as store:
        refuse_demo_records(store)
    if demo_if_empty and is_empty:
        from reticent.cli.demo import stand_in

        stand_in(settings)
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
    from reticent.cli.demo import serve_demo

    settings = _settings(context)
    if settings.production:
        raise ReticentError(f"The demo is never served with {ENVIRONMENT_PREFIX}PRODUCTION.")
    # The environment names the site's records, so only the flag counts.
    source = context.get_parameter_source("records")
    serve_demo(settings, records if source and source.name == "COMMANDLINE" else None)


def _settings(context: typer.Context) -> Settings:
    given = {k: v for k, v in context.params.items() if v is not False and v not in (None, ())}
    try:
        return Settings(**{k: v for k, v in given.items() if k in Settings.model_fields})
    except ValidationError as error:
        problems = (
            f"{ENVIRONMENT_PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors()
        )
        raise ReticentError("; ".join(problems).replace("Value error, ", "") + ".") from None
