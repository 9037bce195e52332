"""The server process, and the worker beside it."""

import gc
import importlib
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from conceptloop.app.errors import Refusal
from conceptloop.app.jobs import local_worker


def serve(host: str, port: int, *, worker: bool = True, landing: str = "/") -> None:
    """Serve until interrupted. The printed sign-in link leads to the path `landing`."""
    gc.disable()  # starting makes millions of objects and next to no garbage
    import uvicorn

    from conceptloop.app import logs, storage
    from conceptloop.app.outages import outwait
    from conceptloop.app.server import create_app

    logs.configure()
    listener = _listen(host, port)
    app = create_app()
    outwait(storage.check)
    outwait(lambda: _announce(host, listener.getsockname()[1], landing))
    gc.freeze()  # a full collection of everything imported would stall a request now and then
    gc.enable()
    threading.Timer(1, _warm_up).start()
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=5
    )
    # uvicorn raises the signal again when it is done, which by default would skip stopping the worker.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with _worker_beside() if worker else nullcontext():
        uvicorn.Server(config).run([listener])


def _warm_up() -> None:
    """What the first page need not wait for, and no later one should."""
    from conceptloop.app.web import templates

    importlib.import_module(
        "conceptloop.app.jobs.queue"
    )  # or the first job would wait for it while it holds a lock
    for name in templates.list_templates(["html"]):
        templates.get_template(name)
    gc.collect()
    gc.freeze()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise Refusal(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from error
    # Connections inherit this. Without it, every response on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(host: str, port: int, landing: str) -> None:
    from conceptloop.app.accounts import service, sign_in
    from conceptloop.app.database import transaction
    from conceptloop.app.settings import settings

    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = settings().public_url or (f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
    with transaction() as db:
        user = service.local_user(db)
        # A team's output goes to a log, which is no place for a key to the administrator's account.
        if settings().public_url and user.password_hash:
            line = f"Conceptloop is running at {address}"
        else:
            link = sign_in.link(db, user, address, landing)
            line = f"Conceptloop is running. Sign in with this link:\n\n  {link}\n"
    print(line, flush=True)


@contextmanager
def _worker_beside() -> Iterator[None]:
    """Keep one worker running: start it again if it is killed, but not if it refuses to start."""
    stopping = threading.Event()

    def keep() -> None:
        while not stopping.is_set():
            worker = local_worker.start()
            while worker.poll() is None and not stopping.wait(0.2):
                pass
            local_worker.stop(worker)
            if worker.returncode >= 0:
                return
            stopping.wait(1)

    keeper = threading.Thread(target=keep)
    keeper.start()
    try:
        yield
    finally:
        stopping.set()
        keeper.join()
