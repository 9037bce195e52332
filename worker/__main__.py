"""`python -m conceptloop.worker`, which is what `conceptloop worker`, `serve` and waiting commands run."""

import gc
import multiprocessing.forkserver
import os
import signal
import sys
import threading
import traceback


def _stop_with_parent(stopping: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    stopping.set()


def main() -> int:
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    if "--attached" in sys.argv:
        threading.Thread(target=_stop_with_parent, args=(stopping,), daemon=True).start()

    # Or PyTorch compiles some CUDA operations at their first use, and fails where there is no C compiler.
    os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")
    # Started before our own imports, so that torch loads on another core meanwhile.
    multiprocessing.forkserver.set_forkserver_preload(["conceptloop.worker.preload"])
    multiprocessing.forkserver.ensure_running()

    gc.disable()  # imports make next to no garbage
    from conceptloop.app import logs
    from conceptloop.app.errors import explain
    from conceptloop.worker.supervisor import Supervisor

    gc.freeze()
    gc.enable()
    try:
        logs.configure()
        Supervisor(stopping).run()
    except Exception as error:
        if refusal := explain(error):
            print(f"Error: {refusal}", file=sys.stderr, flush=True)
        else:
            traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    # The queue's threads would hold up a normal exit, and the jobs are handed over by now.
    os._exit(main())
