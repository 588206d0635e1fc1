"""Training and serving the demo, apart from a site's own models and records."""

import logging
import multiprocessing
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from reticent.api import server
from reticent.api.stand_in import Site, serve_until_used
from reticent.cli.progress import progress_bar
from reticent.errors import ReticentError
from reticent.model.trained import TrainedModel
from reticent.persistence.storage import save_model
from reticent.records.db.store import Store
from reticent.records.demo import give_to_demo
from reticent.serving.settings import Settings
from reticent.training.demo import demo_cohorts
from reticent.training.parallel import Workers
from reticent.training.train import train_model

logger = logging.getLogger("reticent")


def serve_demo(settings: Settings, records: str | None) -> None:
    """Its records are temporary, unless ``records`` names some."""
    with _temporary(settings) as demo:
        demo.records = records or demo.records
        server.check(demo)
        with Store(demo.records) as store:
            give_to_demo(store)
        _train_apart(demo.models, cancelled=lambda: False)
        _invite(demo)
        server.serve(demo)


def stand_in(settings: Settings) -> None:
    """Serve the demo for as long as the site is unused, which may be no time at all."""
    server.check(settings)
    server.start_logs(settings)
    with Store(settings.records) as store:
        site = Site(settings, store)
        if sign := site.sign_of_use():
            logger.warning("The demo is not served, since %s.", sign)
            return
        logger.warning(
            "There are no models in %s, so the demo is served, with temporary records, until "
            "there is a model or a key.",
            settings.models,
        )
        with _temporary(settings) as demo:
            _train_apart(demo.models, cancelled=site.sign_of_use)
            if not site.sign_of_use():
                _invite(demo)
                serve_until_used(demo, site)
        if not (sign := site.sign_of_use()):
            sys.exit(0)
        logger.warning("The demo has ended and its records are deleted, since %s.", sign)


@contextmanager
def _temporary(settings: Settings) -> Iterator[Settings]:
    # uvicorn passes SIGTERM on once it has stopped. As an exit, it lets the folder be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="reticent-demo-") as folder:
        models, records = Path(folder, "models"), Path(folder, "records.db")
        models.mkdir()
        yield settings.model_copy(update={"models": models, "records": str(records)})


def _invite(settings: Settings) -> None:
    server.start_logs(settings)
    logger.info("Try it at %s/ and %s/docs", settings.listening_url, settings.listening_url)


def _train_apart(folder: Path, cancelled: Callable[[], object]) -> None:
    """In a process of its own, or the server would keep training's 150 MB for good."""
    trainer = multiprocessing.get_context("spawn").Process(target=_train_demo, args=(folder,))
    trainer.start()
    try:
        while trainer.is_alive():
            if cancelled():
                return
            trainer.join(0.3)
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
