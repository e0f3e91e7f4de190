"""Runs the application on uvicorn, in one process or in several workers."""

import errno
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from subatlas.api.protocol import RequestTimeoutProtocol
from subatlas.query.recommendations import BATCH_TIMEOUT_SECONDS
from subatlas.runtime import set_metrics_directory, set_serving_switch_interval
from subatlas_loaders.common.errors import SubatlasError

SHUTDOWN_GRACE_SECONDS = 5


def reserve_address(host: str, port: int) -> socket.socket:
    """Return a socket bound to `host` and `port`. It refuses connections until `start_listening`.

    Call this before a long build, to fail early. Raises `SubatlasError` if binding fails.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            raise SubatlasError(f"Port {port} is in use. Choose another with --port.") from None
        raise SubatlasError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # While the socket is not listening, SO_REUSEADDR would let another process bind the same port.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return listener


def start_listening(listener: socket.socket) -> str:
    """Start to queue connections on `listener`, and return its address as a URL."""
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.listen(socket.SOMAXCONN)
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_server(
    app_factory: Callable[[], FastAPI], listener: socket.socket, worker_count: int
) -> None:
    """Serve the app from `app_factory` on `listener` until the process is told to stop.

    If `worker_count` is above 1, each worker process calls `app_factory`, which must then be
    picklable. Raises `SubatlasError` if a worker fails to start.
    """
    set_serving_switch_interval()
    config = uvicorn.Config(
        partial(_create_worker_app, app_factory) if worker_count > 1 else app_factory,
        factory=True,
        workers=worker_count,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        http=RequestTimeoutProtocol,
        # A client that does not read its response would otherwise block the shutdown.
        timeout_graceful_shutdown=BATCH_TIMEOUT_SECONDS + SHUTDOWN_GRACE_SECONDS,
    )
    if worker_count > 1:
        with TemporaryDirectory(prefix="subatlas-metrics-") as metrics_directory:
            set_metrics_directory(metrics_directory)
            supervisor = Multiprocess(config, sockets=[listener])
            supervisor.run()
        if any(process.exitcode == STARTUP_FAILURE for process in supervisor.processes):
            raise SubatlasError("A worker failed to start. See the error above.")
    else:
        uvicorn.Server(config).run(sockets=[listener])


def _create_worker_app(app_factory: Callable[[], FastAPI]) -> FastAPI:
    """Set up a worker process and call `app_factory`. On failure, print the error and exit."""
    set_serving_switch_interval()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        return app_factory()
    except SubatlasError as error:
        print(f"Error: {error}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    sys.exit(STARTUP_FAILURE)  # After any other status, uvicorn restarts the worker forever.


def _exit_with_parent() -> None:
    """Wait for the parent process to exit, and then terminate this worker.

    A parent that gets SIGKILL cannot stop its workers, which would keep the port bound.
    """
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SHUTDOWN_GRACE_SECONDS)
        os._exit(1)
