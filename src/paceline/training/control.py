"""A thread that takes a run's commands from its folder, and writes live.json. It touches no object of the loop."""

import contextlib
import logging
from collections.abc import Iterator
from queue import Queue
from threading import Event, Lock, Thread

from paceline.core.clips import Clip
from paceline.core.errors import ResultsError
from paceline.core.files import replacing
from paceline.core.system import save_signal
from paceline.results import layout
from paceline.results.control.commands import Command
from paceline.results.control.inbox import Inbox
from paceline.results.control.live import LiveStatus, Reply, State
from paceline.results.folder import RunFolder
from paceline.results.names import without_secrets
from paceline.results.run_log import logging_to

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2
KEPT_REPLIES = 50


class RunControl:
    def __init__(self, run: RunFolder, stop: Event) -> None:
        self.commands: Queue[Command] = Queue()  # for the loop to obey
        self.clip_wanted: str | None = None  # a behavior's name; the loop clears it
        self.clip: Clip | None = None  # set by the loop, and cleared once it is written
        self.status = LiveStatus()  # the loop replaces it, and never changes it in place
        self._run, self._stop, self._inbox = run, stop, Inbox(run.path)
        self._replies: dict[str, Reply | None] = {}
        self._stops: list[Command] = []  # answered when the run has ended
        self._lock, self._closing, self._written = Lock(), Event(), b""
        self._write(self.status)
        self._thread = Thread(target=self._serve, name="control", daemon=True)
        self._thread.start()

    def reply(self, command: Command, message: str, obeyed: bool = True) -> None:
        with self._lock:
            self._replies[command.id] = Reply(obeyed=obeyed, message=message)
            for old in [key for key, reply in self._replies.items() if reply][:-KEPT_REPLIES]:
                del self._replies[old]

    def close(self, failure: BaseException | None) -> None:
        self._closing.set()
        self._thread.join()
        self._take()
        self._inbox.close()
        stopped = self._stop.is_set() or isinstance(failure, KeyboardInterrupt)
        error = without_secrets(str(failure) or repr(failure)) if isinstance(failure, Exception) else None
        state: State = "failed" if error else "stopped" if stopped else "finished"
        for command in self._stops:
            self.reply(command, f"The run has failed: {error}" if error else self._stopped(), obeyed=not error)
        self._write(self.status.model_copy(update={"state": state, "error": error}))

    def _stopped(self) -> str:
        lines = ["The run has stopped."]
        for behavior in () if self.status.inference else self.status.behaviors:
            model = self._run.path / f"{self._run.file_name(behavior.name)}.onnx"
            lines.append(f"{behavior.name} is saved at step {behavior.step:,}, and its model is {model}")
        return "\n".join(lines)

    def _serve(self) -> None:
        while not self._closing.wait(POLL_SECONDS):
            self._take()
            if clip := self.clip:
                self.clip = None
                self._replace(layout.CLIP, clip.to_bytes())
            self._write(self.status.model_copy(update={"state": "stopping"}) if self._stop.is_set() else self.status)

    def _take(self) -> None:
        for command in self._inbox.take():
            if command.verb == "clip":
                self.clip_wanted = command.name
                continue
            with self._lock:
                self._replies[command.id] = None
            if command.verb == "stop":  # here and not in the loop, so that it interrupts an update as Ctrl-C does
                logger.info("Stopping, as `paceline control` asks.")
                self._stops.append(command)
                self._stop.set()
            else:
                self.commands.put(command)

    def _write(self, status: LiveStatus) -> None:
        with self._lock:
            replies = dict(self._replies)
        data = status.model_copy(update={"replies": replies}).model_dump_json().encode()
        if data != self._written and self._replace(layout.LIVE, data):
            self._written = data

    def _replace(self, name: str, data: bytes) -> bool:
        try:
            with replacing(self._run.path / name, durable=False) as file:
                file.write(data)
        except ResultsError as error:  # a full disk is reported by what saves
            logger.debug("%s", error)
            return False
        return True


@contextlib.contextmanager
def open_control(run: RunFolder, stop: Event) -> Iterator[RunControl]:
    """Within the block, the run keeps a log, takes commands, and saves on SIGUSR1."""
    control = RunControl(run, stop)
    try:
        with logging_to(run.path), save_signal(lambda: control.commands.put(Command(verb="save"))):
            yield control
    except BaseException as failure:
        control.close(failure)
        raise
    control.close(None)
