"""The job queue. No other module knows that it is DBOS."""

import logging
from collections.abc import Callable, Collection
from datetime import datetime
from functools import cache

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions
from sqlalchemy import Engine
from sqlalchemy.orm import Session

_APPLICATION = "conceptloop"
_VERSION = "1"  # the default is a hash of the code, which would strand waiting jobs at every upgrade
_WORKFLOW = "attempt"
_SPENT = ["SUCCESS", "ERROR", "CANCELLED"]
_POLLING_SECONDS = {"long": 0.25, "quick": 0.1}


def _url(engine: Engine) -> str:
    return engine.url.render_as_string(hide_password=False)


def migrate(engine: Engine) -> None:
    logging.getLogger("dbos").setLevel(logging.WARNING)
    DBOS.migrate(_url(engine))


@cache
def _client(engine: Engine) -> DBOSClient:
    return DBOSClient(
        system_database_engine=engine,
        serializer=DBOSPortableJSONSerializer(),  # the default is pickle
        application_name=_APPLICATION,
        lazy=True,
        retry_connection_errors=False,
    )


def send(db: Session, job_id: int, attempt: int, *, quick: bool, delay: float = 0) -> None:
    """Queue a ticket for one attempt. It commits with `db`, or not at all."""
    options: EnqueueOptions = {
        "workflow_name": _WORKFLOW,
        "queue_name": "quick" if quick else "long",
        "app_version": _VERSION,
        "priority": job_id,  # an interrupted job keeps its place
    }
    if delay:
        options["delay_seconds"] = delay
    _client(db.get_bind().engine).enqueue_in_transaction(db, options, job_id, attempt)


def listen(engine: Engine, worker_id: str, run: Callable[[int, int], None], *, patience: float) -> None:
    """Call `run(job_id, attempt)` on other threads, for one ticket of each queue at a time.

    Postgres ends a transaction that idles for `patience` seconds, so a frozen worker blocks nobody.
    """
    DBOS(
        config={
            "name": _APPLICATION,
            "system_database_url": _url(engine),
            "application_version": _VERSION,
            "executor_id": worker_id,
            "serializer": DBOSPortableJSONSerializer(),
            "sys_db_pool_size": 5,
            "sys_db_idle_transaction_timeout_sec": patience,
            "run_migrations": False,  # `migrate` has done that
            "log_level": "WARNING",
        }
    )

    @DBOS.workflow(name=_WORKFLOW)
    def attempt(job_id: int, number: int) -> None:
        DBOS.run_step({"name": "run"}, run, job_id, number)

    try:
        # Before the launch, or DBOS would take a second to notice the queues.
        for name, seconds in _POLLING_SECONDS.items():
            _client(engine).register_queue(name, worker_concurrency=1, polling_interval_sec=seconds)
        DBOS.launch()
    except Exception:
        DBOS.destroy(destroy_registry=True)  # so that this can be called again, once the database is back
        raise
    logger = logging.getLogger("dbos")  # its lines go through our handler, as JSON
    logger.handlers.clear()
    logger.propagate = True


def recover_tickets(living: Callable[[], Collection[str]]) -> None:
    """Put back the tickets that workers drew, and that they are no longer alive to use."""
    drawn = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
    holders = {ticket.executor_id for ticket in drawn if ticket.executor_id}
    if dead := holders - set(living()):
        DBOS.recover_workflows(sorted(dead))


def forget_spent_tickets(before: datetime) -> None:
    """DBOS would keep them for ever. The jobs' own records and logs stay."""
    while spent := DBOS.list_workflows(
        status=_SPENT, completed_before=before.isoformat(), limit=500, load_input=False, load_output=False
    ):
        DBOS.delete_workflows([ticket.workflow_id for ticket in spent])
