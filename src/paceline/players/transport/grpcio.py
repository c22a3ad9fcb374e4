"""A transport built on the grpcio library. It is slower than the default, and serves as reference and fallback."""

import contextlib
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from paceline.core.errors import PlayerError
from paceline.core.steps import Array
from paceline.players.transport.base import HELLO_SECONDS, Link, bind_loopback
from paceline.wire.http2 import REQUEST_LIMIT

_OPTIONS = (
    ("grpc.max_receive_message_length", REQUEST_LIMIT),
    ("grpc.so_reuseport", 0),
    ("grpc.server_handshake_timeout_ms", 1000 * HELLO_SECONDS),
    ("grpc.http2.max_ping_strikes", 0),
)

Reply = queue.SimpleQueue[bytes | None]  # None refuses the call
Call = tuple[int, str, bytes, Reply]  # the port, the client's address, and its request


class GrpcioLink:
    def __init__(self, port: int, peer: str, players: dict[tuple[int, str], "GrpcioLink"]) -> None:
        self.port = port
        self.request: Array | None = None
        self.problem: str | None = None
        self._key, self._players = (port, peer), players
        self._reply: Reply | None = None

    def set_request(self, request: bytes, reply: Reply) -> None:
        self.reply(None)
        # A writable copy, since Numba would compile every kernel once more for a read-only array.
        self.request, self._reply = np.frombuffer(bytearray(request), np.uint8), reply

    def mark_as_player(self) -> None:
        self._players[self._key] = self

    def reply(self, message: bytes | None) -> None:
        if self._reply is not None:
            self._reply.put(message)
        self.request = self._reply = None

    def close(self) -> None:
        self.reply(None)
        self._players.pop(self._key, None)


class _Handler(grpc.GenericRpcHandler):
    """Hands each call, whatever its method, to the pool's thread and waits for the reply."""

    def __init__(self, port: int, calls: queue.Queue[Call]) -> None:
        self._port, self._calls = port, calls

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[bytes, bytes]":
        return grpc.unary_unary_rpc_method_handler(self._exchange)

    def _exchange(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        reply: Reply = queue.SimpleQueue()
        message = None
        if context.add_callback(lambda: reply.put(None)):  # for when the client or the server goes away
            self._calls.put((self._port, context.peer(), request, reply))
            message = reply.get()
        if message is None:
            context.abort(grpc.StatusCode.UNAVAILABLE, "The trainer has closed this connection.")
        return message


class GrpcioTransport:
    sees_disconnects = False

    def __init__(self) -> None:
        self._servers: list[grpc.Server] = []
        self._calls: queue.Queue[Call] = queue.Queue()  # on Python 3.10, a SimpleQueue can outwait a timeout for ever
        self._players: dict[tuple[int, str], GrpcioLink] = {}

    def listen(self, port: int | None) -> int:
        # grpcio cannot tell why a port fails, nor find one that is free for both addresses.
        probes = bind_loopback(port)
        hosts, port = ("127.0.0.1", "[::1]")[: len(probes)], int(probes[0].getsockname()[1])
        for probe in probes:
            probe.close()
        server = grpc.server(ThreadPoolExecutor(4), [_Handler(port, self._calls)], options=_OPTIONS)
        try:
            for host in hosts:
                server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise PlayerError(f"Another program took port {port} just now. Start the run again.") from None
        server.start()
        self._servers.append(server)
        return port

    def receive(self, timeout: float) -> list[Link]:
        ready: list[Link] = []
        with contextlib.suppress(queue.Empty):
            while True:
                port, peer, request, reply = self._calls.get(timeout=0 if ready else timeout)
                link = self._players.get((port, peer)) or GrpcioLink(port, peer, self._players)
                link.set_request(request, reply)
                if link not in ready:
                    ready.append(link)
        return ready

    def drop_unidentified(self, elapsed: float) -> None:
        """grpcio drops silent connections by itself."""

    def close(self) -> None:
        for stopped in [server.stop(grace=0.2) for server in self._servers]:
            stopped.wait(2)
