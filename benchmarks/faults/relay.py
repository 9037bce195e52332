"""A TCP relay on loopback, which stands for the network between Conceptloop and its storage."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, target_port: int, *, speed: float | None = None) -> None:
        """`speed` is in bytes a second, for all connections together."""
        self._speed, self._line = speed, threading.Lock()
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open: set[socket.socket] = set()
        self._connected = True
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """Drop every connection, and every new one until `mend`."""
        self._connected = False
        for connection in list(self._open):
            _hang_up(connection)

    def mend(self) -> None:
        self._connected = True

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            if not self._connected:
                return
            with socket.create_connection(self._target) as server:
                self._open.add(client)
                back = threading.Thread(target=self._copy, args=(server, client), daemon=True)
                back.start()
                self._copy(client, server)
                back.join()
                self._open.discard(client)

    def _copy(self, source: socket.socket, destination: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if self._speed:
                    with self._line:
                        time.sleep(len(data) / self._speed)
                destination.sendall(data)
        _hang_up(destination)


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
