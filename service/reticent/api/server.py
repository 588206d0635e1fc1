"""Running the application under uvicorn, in one process or several."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import ssl
import sys
import threading
from contextlib import ExitStack, suppress
from logging.config import dictConfig
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits

from reticent.api import logs
from reticent.api.app import create_app
from reticent.api.auth.authenticator import Authenticator
from reticent.api.protocol import MOST_CONNECTIONS, LimitedProtocol
from reticent.errors import ReticentError, StoreError
from reticent.persistence.versions import model_folders
from reticent.records import LOCATION_FILE, location_from_file
from reticent.records.db.store import Store
from reticent.serving.metrics import SHARED_FOLDER
from reticent.serving.settings import ENVIRONMENT_PREFIX, Settings

logger = logging.getLogger("reticent")

_GRACE_SECONDS = 60


def serve(settings: Settings) -> None:
    """Serve until interrupted."""
    model_folders(settings.models)
    notes = check(settings)
    start_logs(settings)
    for note in notes:
        logger.info("%s", note)
    # Worker processes start afresh and build their application from the environment.
    os.environ.update(settings.as_environment())
    if os.environ.get(LOCATION_FILE) and settings.records in _locations_on_file():
        del os.environ[f"{ENVIRONMENT_PREFIX}RECORDS"]  # where other processes could read it
    else:
        os.environ.pop(LOCATION_FILE, None)
    with ExitStack() as cleanup:
        if settings.workers > 1:
            os.environ[SHARED_FOLDER] = cleanup.enter_context(TemporaryDirectory("-metrics"))
        uvicorn.run(f"{__name__}:{worker_app.__name__}", factory=True, **uvicorn_options(settings))


def uvicorn_options(settings: Settings) -> dict[str, Any]:
    return {
        "http": LimitedProtocol,
        "ws": "none",  # or an upgrade would take a connection away from those limits
        "host": settings.host,
        "port": settings.port,
        "workers": settings.workers,
        "log_config": logs.configuration(settings.log_format),
        "access_log": False,  # it would record whatever a caller puts in an address
        "server_header": False,
        "timeout_keep_alive": settings.keep_alive,
        "forwarded_allow_ips": list(settings.trusted_proxies) or None,
        "timeout_graceful_shutdown": _GRACE_SECONDS,
        "ssl_certfile": settings.tls_cert,
        "ssl_keyfile": settings.tls_key,
        "ssl_ca_certs": settings.tls_client_ca and str(settings.tls_client_ca),
        "ssl_cert_reqs": ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
    }


def _locations_on_file() -> list[str | None]:
    """A flag may have overridden a file that cannot be read."""
    with suppress(StoreError):
        return [location_from_file()]
    return []


def start_logs(settings: Settings) -> None:
    dictConfig(logs.configuration(settings.log_format))


def check(settings: Settings) -> list[str]:
    """Refuse what could not or should not be served, and return what the operator should know."""
    _check_certificate(settings)
    with Store(settings.records) as store:
        notes = [f"Keeping records at {store.name}"]
        known = Authenticator(settings, store).knows_callers
    if not (known or settings.may_be_open or settings.demands_credentials):
        raise ReticentError(
            f"On {settings.host}, other machines could read patients' records. Create a key with "
            "`reticent keys create`, or pass --allow-unauthenticated."
        )
    _check_address(settings)
    if not known and settings.demands_credentials:
        notes.append("Every caller is refused until there is a key: see `reticent keys create`.")
    elif not known:
        notes.append("There are no keys, so whoever can connect has every right.")
    elif not (settings.is_loopback or settings.tls_cert):
        notes.append("Without TLS here or in a proxy, keys and patients travel in the clear.")
    return notes


def _check_certificate(settings: Settings) -> None:
    if settings.tls_cert is None:
        if settings.tls_key or settings.tls_client_ca:
            raise ReticentError("--tls-key and --tls-client-ca need --tls-cert.")
        return
    try:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=settings.tls_client_ca)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise ReticentError(
            f"Cannot use the TLS files: {error.strerror}. They must be PEM, and the key must "
            "match the certificate and have no password."
        ) from None


def _check_address(settings: Settings) -> None:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ReticentError(
            f"Cannot listen on {settings.host}, port {settings.port}: {cause}. "
            "Choose another address with --host or --port."
        ) from None


def worker_app() -> FastAPI:
    # Numeric libraries size their pools by the host's cores, not by the CPUs granted.
    threadpool_limits(1)
    _allow_open_files(2 * MOST_CONNECTIONS)
    location = location_from_file()
    settings = Settings(records=location) if location else Settings()
    if settings.workers > 1:
        threading.Thread(target=_stop_with_parent, daemon=True).start()
    app = create_app(settings)
    # A small request needs the GIL many times, and a batch's thread keeps it this long each time.
    sys.setswitchinterval(0.001)
    # The collector stops every thread. Spare it what has been imported, and let it search a large
    # batch's objects, which hold no cycles, a few at a time and seldom all together.
    gc.freeze()
    gc.set_threshold(10_000, 4, 200)
    return app


def _allow_open_files(count: int) -> None:
    """With the usual 1,024, idle connections would leave none for the records."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:  # no limit is -1
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < count else count, hard))


def _stop_with_parent() -> None:
    """If the parent is killed, finish the requests in progress and free the port."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
