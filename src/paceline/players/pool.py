"""The selector loop that serves players: it decodes the requests of all ready players together, then answers each."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from time import monotonic
from typing import Any

from paceline.config.settings import RunSettings
from paceline.core import limits
from paceline.core.spec import Behavior
from paceline.core.steps import Actions, Array, Steps
from paceline.players.cameras import has_cameras
from paceline.players.connections import Connections
from paceline.players.memory_meter import MemoryMeter
from paceline.players.process.launch import Launcher, Player
from paceline.players.slot import PlayerSlot
from paceline.players.supervisor import Supervisor
from paceline.players.transport.base import Link, Transport
from paceline.players.transport.sockets import SocketTransport
from paceline.wire import decode, encode
from paceline.wire.behaviors import Catalog
from paceline.wire.decode import Decoder, MalformedError, Piece
from paceline.wire.early import for_every_record
from paceline.wire.handshake import Hello, parse, read_hello
from paceline.wire.scan import ENTRY, HEAD, VALUE_LIMIT, read_outline
from paceline.wire.schema import CLOSE, GO_ON

CHECK_SECONDS = 0.2  # between checks of the player processes; also the longest delay before Ctrl-C is noticed
LONGEST_GAP = 0.5  # seconds. A longer gap between two checks was the trainer's own work, not a player's delay


@dataclass(slots=True)
class Round:
    """The requests that one `Pool.poll` received."""

    players: list[int]  # the players that now wait for `Pool.answer`
    steps: list[Steps]  # one for each behavior that has records, in the order of their keys
    restarted: list[int]  # players that were replaced or reset, so their earlier agents no longer exist
    side: list[tuple[int, bytes]]  # side-channel data, by player
    editor_stopped: bool = False


class Pool:
    """Launches players, receives their steps and sends their actions.

    Without a launcher, the only player is the Unity Editor. With `exact_images`, PNG sensors are decoded to float32
    instead of bytes. With `replacing`, a player that fails or quits is restarted; without it, that raises an error.
    """

    def __init__(
        self,
        settings: RunSettings,
        launcher: Launcher | None,
        seed: int,
        exact_images: bool = False,
        replacing: bool = True,
    ) -> None:
        self.settings, self._replacing = settings, replacing
        self._catalog = Catalog(settings.paceline.image_layout, exact_images)
        self.behaviors: dict[str, Behavior] = self._catalog.behaviors
        self.samples: dict[str, Any] = self._catalog.samples
        self.greeting = b""  # side-channel data that each player gets before its first reset
        self._supervisor = None if launcher is None else Supervisor(launcher, settings.env_settings, replacing)
        self.memory_meter = MemoryMeter(self._supervisor.loaded_players if self._supervisor else list)
        self._players = 1 if launcher is None else settings.env_settings.num_envs
        self._transport = _open_transport(settings, self._players)
        self._connections = Connections(settings, self._transport, self._supervisor, seed, replacing)
        self._slots = self._connections.slots
        self._table, self._encoder = decode.outline_table(), encode.Encoder()
        self._closed = False
        self._last_check: float | None = None  # the time of the last check of the processes
        self._next_check = 0.0
        self._waiting: list[PlayerSlot] = []
        self._asked: list[tuple[str, list[Piece], list[int]]] = []  # by behavior: key, pieces, asking agents in each
        self._endings: dict[str, Array] = {}  # of the last round, under protocol 0.15.0

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def ports(self) -> list[int]:
        return list(self._slots)

    @property
    def processes(self) -> list[Player]:
        """The running process of each player. The list is empty for the Editor."""
        return self._connections.players

    @property
    def hello(self) -> Hello | None:
        return self._connections.hello

    @property
    def relayed_version(self) -> str | None:
        """A protocol version whose messages the pool does not decode: the caller exchanges them through `relay`."""
        return self._connections.relayed_version

    @relayed_version.setter
    def relayed_version(self, version: str | None) -> None:
        self._connections.relayed_version = version

    def start(self) -> None:
        """Open the ports and launch the players, without waiting for them to connect."""
        self._connections.open()

    def spare_a_core(self, needed: Callable[[], bool]) -> None:
        """While another thread has `needed` a core, busy-wait for players only if a further core is free."""
        if isinstance(self._transport, SocketTransport) and limits.cores() <= self._players + 1:
            self._transport.polling.core_needed = needed

    def limit_values(self) -> None:
        """Treat huge observations and rewards as invalid, like NaN. Call it before the first `poll`."""
        self._catalog.value_limit = VALUE_LIMIT

    def last_invalid_value(self, behavior: str) -> str:
        """Describe the latest invalid value that this behavior sent, and its place."""
        return self._catalog.decoders[behavior.encode()].last_invalid

    def send(self, data: bytes) -> None:
        """Add side-channel data to every player's next reply."""
        for slot in self._slots.values():
            slot.outbox += data

    def reset(self) -> None:
        """Make each player's next reply a RESET. Records that it sends before then are dropped."""
        for slot in self._slots.values():
            if slot.playing:
                slot.resetting = True
                self._connections.drop_agents(slot.index)

    def poll(self, timeout: float = 0.1) -> Round:
        """Wait until a player is ready. The round is empty after the timeout, and after a step of a handshake."""
        if self._waiting:
            raise RuntimeError("the last round has not been answered")
        links = self._receive(timeout)
        round_ = Round([], [], [], [])
        pieces: dict[Decoder, list[Piece]] = {}
        for link in links:
            slot, request = self._slots[link.port], link.request
            if link is slot.link and slot.playing and request is not None:
                self._take_step(slot, link, request, round_, pieces)
            else:
                self._connections.handle(slot, link, self.greeting)
        self._decode(round_, pieces)
        if len(round_.steps) > 1:  # a protobuf map has no order, and a seeded run needs a fixed one
            round_.steps.sort(key=attrgetter("behavior"))
        if (connections := self._connections).restarted:
            round_.restarted, connections.restarted = connections.restarted, []
            round_.editor_stopped, connections.editor_stopped = connections.editor_stopped, False
        return round_

    def answer(self, actions: Mapping[str, Actions]) -> None:
        """Reply to the players of the last round. The agents of a behavior that is left out act with zeros."""
        entries: dict[int, bytes] = {}
        for key, pieces, counts in self._asked:
            if (chosen := actions.get(key)) is None:
                continue
            if self._connections.early:
                chosen, counts = for_every_record(chosen, self._endings[key]), [piece[4] for piece in pieces]
            first = 0
            for piece, count in zip(pieces, counts):  # noqa: B905 (a keyword would double the cost of this line)
                if count:
                    entry = self._encoder.entry(key, chosen, first, count, self._connections.deprecated)
                    entries[piece[0]] = entries.get(piece[0], b"") + entry
                    first += count
        for slot in self._waiting:
            slot.reply(entries.get(slot.index, b""))
        self._waiting, self._asked = [], []

    def relay(self, reply: bytes) -> bytes:
        """Answer the one player, which speaks `relayed_version`, and return its next request."""
        (slot,) = self._slots.values()
        while slot.relayed is None:  # its second call waits for the first reply
            self.poll()
        slot.relayed = None
        if slot.link:
            slot.link.reply(reply)
        while slot.relayed is None:
            self.poll()
        return slot.relayed

    def close(self) -> None:
        """Ask the players to quit, and kill those that still run after a few seconds."""
        if self._closed:
            return
        self._closed = True
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self._transport.close)
            for player in self.processes:
                cleanup.callback(player.stop, 0)
            self._connections.close_players()

    def _receive(self, timeout: float) -> list[Link]:
        now = monotonic()
        deadline = now + timeout
        while True:
            if now >= self._next_check:
                self._check_players(now)
            links = self._transport.receive(timeout if timeout < CHECK_SECONDS else CHECK_SECONDS)
            if links or self._connections.restarted or (timeout := deadline - (now := monotonic())) <= 0:
                return links

    def _check_players(self, now: float) -> None:
        if self._last_check is None:
            decode.warm_up()
            encode.warm_up()
        elapsed = 0.0 if self._last_check is None else min(now - self._last_check, LONGEST_GAP)
        self._last_check, self._next_check = now, now + CHECK_SECONDS
        self._transport.drop_unidentified(elapsed)
        if self._supervisor is not None:
            cameras = self._replacing and any(has_cameras(behavior.spec) for behavior in self.behaviors.values())
            for index in self._supervisor.check(elapsed, cameras):
                self._connections.drop_agents(index)

    def _take_step(
        self, slot: PlayerSlot, link: Link, request: Array, round_: Round, pieces: dict[Decoder, list[Piece]]
    ) -> None:
        used = read_outline(request, self._table)
        outline = self._table[:used].tolist() if used > 0 else [0] * HEAD
        status, unknown, side_start, side_end = outline[:HEAD]
        if status != GO_ON:
            link.reply(encode.GOODBYE)
            slot.said_goodbye = status == CLOSE
            self._connections.drop(slot, None if status == CLOSE else "it sent a malformed message")
            return
        slot.active = True
        decoders = self._catalog.decoders
        found = []
        for at in range(HEAD, used, ENTRY):
            key_start, key_end, start, end, count = outline[at : at + ENTRY]
            key = request[key_start:key_end].tobytes()
            unknown = unknown or key not in decoders
            found.append((key, (slot.index, request, start, end, count)))
        if unknown and not self._read_behaviors(slot, link, request, [key for key, _ in found]):
            return
        slot.has_stepped = True
        if side_end > side_start:
            round_.side.append((slot.index, request[side_start:side_end].tobytes()))
        if slot.resetting:
            slot.reply(b"")
            return
        for key, piece in found:
            pieces.setdefault(decoders[key], []).append(piece)
        self._waiting.append(slot)
        round_.players.append(slot.index)

    def _read_behaviors(self, slot: PlayerSlot, link: Link, request: Array, keys: list[bytes]) -> bool:
        """Fully parse a request that announces a behavior. Returns False if it is a hello or is malformed."""
        data = request.tobytes()
        if not keys and (hello := read_hello(data)):  # Play was pressed again, and the Editor reused its connection
            self._connections.accept_hello(slot, link, hello)
            return False
        if (message := parse(data)) is not None and self.hello is not None:
            self._catalog.learn(message.unity_output, self.hello.package_version)
            if all(key in self._catalog.decoders for key in keys):
                return True
        self._connections.drop(slot, "it sent a malformed message, or agents of a behavior that it never announced")
        return False

    def _decode(self, round_: Round, pieces: dict[Decoder, list[Piece]]) -> None:
        try:
            for decoder, own in pieces.items():
                steps, counts = decoder.decode(own)
                round_.steps.append(steps)
                self._asked.append((decoder.key, own, counts))
                if self._connections.early:
                    self._endings[decoder.key] = steps.endings
        except MalformedError as error:  # drop that player, and decode the others again
            self._connections.drop(self._waiting.pop(round_.players.index(error.player)), "it sent a malformed message")
            round_.players.remove(error.player)
            round_.steps, self._asked = [], []
            rest = {decoder: [piece for piece in own if piece[0] != error.player] for decoder, own in pieces.items()}
            self._decode(round_, {decoder: own for decoder, own in rest.items() if own})


def _open_transport(settings: RunSettings, players: int) -> Transport:
    if settings.paceline.transport == "grpcio":
        from paceline.players.transport.grpcio import GrpcioTransport

        return GrpcioTransport()
    threaded = any(one and one.threaded for one in (settings.default_settings, *settings.behaviors.values()))
    return SocketTransport(spin=limits.cores() > players + threaded)
