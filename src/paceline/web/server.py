"""Serves the page with Tornado. The page asks for news about once a second."""

import asyncio
import hashlib
import json
import logging
import socket
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from tornado import httpserver, netutil, web

from paceline.core.clips import read_clip
from paceline.core.errors import PacelineError, PortInUseError
from paceline.core.system import stop_signals
from paceline.results import layout
from paceline.results.control.client import send
from paceline.results.control.commands import make_command
from paceline.views import assets
from paceline.web.access import Access
from paceline.web.catalog import Catalog
from paceline.web.clips import clip_json
from paceline.web.details import Details

logger = logging.getLogger(__name__)

STATIC = Path(__file__).parent / "static"
STYLES = [*assets.shared_styles(), STATIC / "watch.css"]
SCRIPTS = assets.scripts([STATIC / f"{name}.js" for name in ("common", "agent", "curves", "run", "runs", "main")])
HEADERS = {
    # BokehJS writes style elements.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
LAST_LOOK_SECONDS = 3.0  # that an open page is given to fetch how its run ended; more than POLL_TIME in main.js


@dataclass
class Site:
    title: str
    catalog: Catalog
    details: Details
    access: Access
    problem: Callable[[], str | None]  # why what the page shows may be out of date
    last_request: float = -LAST_LOOK_SECONDS
    closing: bool = False


class Handler(web.RequestHandler):
    @property
    def site(self) -> Site:
        site: Site = self.settings["site"]
        return site

    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        request, token = self.request, self.get_query_argument("token", "")
        if refusal := self.site.access.refusal(request.method or "", request.headers, token):
            raise Refusal(403, refusal)
        self.site.last_request = time.monotonic()

    def run(self) -> Path:
        if (path := self.site.catalog.find(self.text("run"))) is None:
            raise Refusal(404, "There is no such run in this folder.")
        return path

    def text(self, name: str) -> str:
        """As sent: Tornado's own methods replace control characters, and names may have any."""
        return self.request.query_arguments.get(name, [b""])[-1].decode(errors="surrogateescape")

    def reply(self, value: dict[str, Any]) -> None:
        self.set_header("Content-Type", "application/json")
        notes = {"closing": self.site.closing or None, "problem": self.site.problem()}
        self.finish(json.dumps(value | {key: note for key, note in notes.items() if note}, separators=(",", ":")))

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        error = kwargs.get("exc_info", [None, None])[1]
        if isinstance(error, PacelineError | OSError):
            self.set_status(409)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        known = isinstance(error, Refusal | PacelineError | OSError)
        self.finish((str(error) if known else self._reason).encode(errors="replace"))

    def log_exception(self, typ: Any, value: BaseException | None, tb: Any) -> None:
        """Tornado's own message would print the token."""
        if not isinstance(value, web.HTTPError | PacelineError | OSError):
            logger.error("The page failed on %s: %r", self.request.path, value)


class Refusal(web.HTTPError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(status)
        self._message = message

    def __str__(self) -> str:
        return self._message


class Missing(Handler):
    def prepare(self) -> None:
        super().prepare()
        raise Refusal(404, "There is no such page.")


class Index(Handler):
    def get(self) -> None:
        template = jinja2.Template((STATIC / "index.html").read_text(encoding="utf-8"), autoescape=True)
        page = template.render(title=self.site.title, token=self.site.access.token, styles=STYLES, scripts=SCRIPTS)
        self.finish(page.encode(errors="replace"))


class Asset(Handler):
    def get(self, name: str) -> None:
        if (path := {path.name: path for path in (*STYLES, *SCRIPTS)}.get(name)) is None:
            raise Refusal(404, "There is no such file.")
        self.set_header("Content-Type", f"text/{'css' if path in STYLES else 'javascript'}; charset=utf-8")
        self.set_header("Cache-Control", "private, max-age=86400")  # the next server has another token
        self.finish(path.read_bytes())


class Runs(Handler):
    def get(self) -> None:
        since = self.text("since")
        self.reply(self.site.catalog.rows_since(int(since) if since.isdecimal() and len(since) < 20 else 0))


class Run(Handler):
    def get(self) -> None:
        have, cursors = self.text("have").split(","), (self.text("curves"), self.text("log"))
        self.reply(self.site.details.read(self.run(), self.text("behavior"), have, *cursors))


class AgentClip(Handler):
    def get(self) -> None:
        run, catalog = self.run(), self.site.catalog
        data = (catalog.channel(run).clip() if catalog.inside(run / layout.CLIP) else None) or b""
        digest = hashlib.sha256(data).hexdigest()[:12]
        clip = read_clip(data) if digest != self.text("have") else None
        self.reply({"digest": digest, "clip": clip and clip_json(clip)})


class Model(Handler):
    def get(self) -> None:
        if (path := self.site.details.models(self.run()).get(self.text("name"))) is None:
            raise Refusal(404, "The run has no such model.")
        self.set_header("Content-Type", "application/octet-stream")
        self.set_header("Content-Disposition", f"attachment; filename*=UTF-8''{quote(path.name, errors='replace')}")
        self.finish(path.read_bytes())


class Commands(Handler):
    async def post(self) -> None:
        run, catalog = self.run(), self.site.catalog
        try:
            body = json.loads(self.request.body)
            command = make_command(*(str(body.get(key, "")) for key in ("verb", "name", "value")))
        except (ValueError, AttributeError, RecursionError):
            raise Refusal(400, 'Send a JSON object, such as {"verb": "extend", "value": "1M"}.') from None
        if not catalog.inside(run / layout.CONTROL):
            raise Refusal(403, "The run's control folder is a link that leads out of the results folder.")
        channel = catalog.channel(run)
        work = partial(channel.post, command) if command.verb == "clip" else partial(send, channel, command)
        self.reply({"message": await _in_thread(work)})


async def _in_thread(work: Callable[[], str | None]) -> str | None:
    """A daemon thread, so that a command that is still waiting does not delay Ctrl-C."""
    future: Future[str | None] = Future()

    def run() -> None:
        future.set_running_or_notify_cancel()
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


ROUTES: list[Any] = [
    ("/", Index),
    ("/static/([^/]+)", Asset),
    ("/api/runs", Runs),
    ("/api/run", Run),
    ("/api/clip", AgentClip),
    ("/api/model", Model),
    ("/api/command", Commands),
]


@dataclass(frozen=True)
class Listening:
    host: str = "127.0.0.1"
    port: int = 0  # 0 lets the system choose
    names: Sequence[str] = ()  # further host names under which the page may be asked for


def serve(
    catalog: Catalog, title: str, where: Listening, run_id: str = "", problem: Callable[[], str | None] = lambda: None
) -> None:
    """Serve until Ctrl-C. The printed address opens `run_id`, or else the list of runs."""
    site = Site(title, catalog, Details(catalog), Access(where.host, where.names), problem)
    try:
        sockets = netutil.bind_sockets(where.port, where.host)
    except (OSError, OverflowError, UnicodeError) as error:
        reason = getattr(error, "strerror", error)
        raise PortInUseError(
            f"Cannot listen on {where.host}, port {where.port}: {reason}. Give another --port or --host."
        ) from None
    host = socket.gethostname() if where.host in ("0.0.0.0", "::", "") else where.host
    address = f"http://{f'[{host}]' if ':' in host else host}:{sockets[0].getsockname()[1]}/?token={site.access.token}"
    if not site.access.loopback:
        logger.warning("Other machines can reach this page, without encryption. Whoever has its address can steer.")
    stop = threading.Event()
    with stop_signals(lambda _: stop.set()):
        logger.info("The page is at %s%s", address, f"#run={quote(run_id, errors='replace')}" if run_id else "")
        catalog.rows_since(0)  # read the runs while the user opens the address
        asyncio.run(_serve(site, sockets, stop))


async def _serve(site: Site, sockets: list[socket.socket], stop: threading.Event) -> None:
    logging.getLogger("tornado").addHandler(logging.NullHandler())
    application = web.Application(
        ROUTES, site=site, default_handler_class=Missing, compress_response=True, log_function=lambda _: None
    )
    server = httpserver.HTTPServer(application, max_body_size=16 << 10)
    server.add_sockets(sockets)
    while not stop.is_set():
        await asyncio.sleep(0.1)
    site.closing = True
    if time.monotonic() < site.last_request + LAST_LOOK_SECONDS:
        await asyncio.sleep(LAST_LOOK_SECONDS)
    server.stop()
    await server.close_all_connections()
