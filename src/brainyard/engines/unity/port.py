"""The trainer's gRPC server on one port. It only passes calls on, and waits for their answers."""

import errno
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import grpc

from brainyard.core.errors import InputError
from brainyard.engines.unity.wire import GOODBYE, MAX_MESSAGE_BYTES, METHOD, SERVICE

# For the player's call, for its goodbye, and for turning a second player away.
_THREADS = 3
_GRACE_SECONDS = 0.5


class Call:
    """A player's message. The player waits until something is put in `answers`."""

    def __init__(self, port: int, peer: str, data: bytes) -> None:
        self.port, self.peer, self.data = port, peer, data
        self.answers: SimpleQueue[bytes] = SimpleQueue()


class _DaemonPool(ThreadPoolExecutor):
    """A pool of daemon threads. Python waits for others at exit, so one unanswered call would hang it."""

    def __init__(self) -> None:
        super().__init__()
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        for _ in range(_THREADS):
            threading.Thread(target=self._work, daemon=True).start()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put(lambda: future.set_result(fn(*args, **kwargs)))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for _ in range(_THREADS):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()


class Port:
    def __init__(self, number: int, host: str | None, inbox: SimpleQueue[Call]) -> None:
        # A player dials "localhost", which may be either address.
        addresses = [
            _free_address(each, number, each == "::1") for each in ([host] if host else ["127.0.0.1", "::1"])
        ]
        self.number, self._inbox = number, inbox
        self._open_calls: set[Call] = set()
        self._is_closed = False
        self._pool = _DaemonPool()
        options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES)]
        methods: dict[str, Any] = {METHOD: grpc.unary_unary_rpc_method_handler(self._exchange)}
        self._server = grpc.server(
            self._pool, [grpc.method_handlers_generic_handler(SERVICE, methods)], options=options
        )
        try:
            for address in filter(None, addresses):
                self._server.add_insecure_port(address)
        except RuntimeError:
            self._pool.shutdown()
            raise _busy(number) from None
        self._server.start()

    def _exchange(self, data: bytes, context: grpc.ServicerContext) -> bytes:
        call = Call(self.number, context.peer(), data)
        self._open_calls.add(call)
        try:
            if self._is_closed:
                return GOODBYE
            self._inbox.put(call)
            return call.answers.get()
        finally:
            self._open_calls.discard(call)

    def say_goodbye(self) -> None:
        """Answers every call that is waiting, and every later one, with the message to close."""
        self._is_closed = True
        for call in self._open_calls.copy():
            call.answers.put(GOODBYE)

    def close(self) -> None:
        self.say_goodbye()
        self._server.stop(_GRACE_SECONDS).wait()
        self._pool.shutdown()


def _free_address(host: str, port: int, is_optional: bool) -> str | None:
    """The address for gRPC. A plain socket tries it first, as gRPC does not say why it cannot bind."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            if os.name == "posix":  # or a run that just ended would count as busy
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise _busy(port) from None
        if is_optional:
            return None
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _busy(port: int) -> InputError:
    return InputError(
        f"Port {port} is busy, most likely with another trainer. Stop that one or, for a build, choose "
        "another --base-port."
    )
