"""Running the application under uvicorn, in one process or several."""

import logging
import os
import socket
import sys
from contextlib import ExitStack
from copy import deepcopy
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits
from uvicorn.config import LOGGING_CONFIG

from reticent.api.app import create_app
from reticent.api.metrics import SHARED_FOLDER
from reticent.api.service import Service
from reticent.api.settings import ENVIRONMENT_PREFIX, Settings
from reticent.errors import ReticentError
from reticent.model.catalogue import model_folders
from reticent.records.store import Store

logger = logging.getLogger("reticent")


def serve(settings: Settings) -> None:
    """Serve until interrupted."""
    model_folders(settings.models)
    check_address(settings)
    with Store(settings.records) as store:
        print(f"Keeping records at {store.name}", file=sys.stderr)
    # Worker processes start afresh and build their application from the environment.
    for name, value in settings.model_dump(exclude_none=True).items():
        os.environ[ENVIRONMENT_PREFIX + name.upper()] = str(value)
    with ExitStack() as cleanup:
        if settings.workers > 1:
            os.environ[SHARED_FOLDER] = cleanup.enter_context(TemporaryDirectory("-metrics"))
        _run(settings)


def _run(settings: Settings) -> None:
    logs = deepcopy(LOGGING_CONFIG)
    logs["loggers"]["reticent"] = {"handlers": ["default"], "level": "INFO", "propagate": False}
    uvicorn.run(
        f"{__name__}:{worker_app.__name__}",
        factory=True,
        host=settings.host,
        port=settings.port,
        workers=settings.workers,
        log_config=logs,
        access_log=False,  # it would record whatever a caller puts in an address
        server_header=False,
    )


def check_address(settings: Settings) -> None:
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
    service = Service(Settings())
    if not service.shelf.catalogue.models:
        logger.error("No model could be loaded from %s. Train one.", service.settings.models)
    return create_app(service)
