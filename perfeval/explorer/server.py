"""The server. It only reads, and answers only a page of its own on this machine."""

import errno
import logging
import secrets
import socket
from functools import partial

from flask import Flask, Response, abort, render_template, request, send_file
from flask.typing import ResponseReturnValue
from werkzeug.serving import BaseWSGIServer, make_server

from perfeval.core.errors import InputError
from perfeval.explorer import pictures
from perfeval.explorer.address import CONF_KEYS, Address
from perfeval.explorer.changes import CHANGES
from perfeval.explorer.export import exported
from perfeval.explorer.page import Page
from perfeval.explorer.runs import Runs
from perfeval.explorer.table import OUTCOMES
from perfeval.reporting.plain_words import ERROR_KINDS
from perfeval.reporting.terms import BLANK

HOST = "127.0.0.1"
USUAL_PORTS = range(8765, 8785)
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none';"
    " form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def app_of(runs: Runs) -> Flask:
    app = Flask(__name__)
    app.config["TRUSTED_HOSTS"] = [HOST, "localhost"]
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters["count"] = "{:,}".format
    app.jinja_env.globals |= {"OUTCOMES": OUTCOMES, "CHANGES": CHANGES, "CONF_KEYS": CONF_KEYS}
    app.jinja_env.globals |= {"BLANK": BLANK, "ERROR_KINDS": ERROR_KINDS}
    # Another run may be served at this port later, and must not get this one's cached pictures.
    app.jinja_env.globals |= {"stamp": secrets.token_hex(4)}

    def address() -> Address:
        return Address.of(request.args.items(multi=True))

    @app.before_request
    def refuse_other_sites() -> None:
        """They may link to the page. They could read no answer, but could keep the machine busy."""
        is_link = request.headers.get("Sec-Fetch-Dest") == "document" and request.path == "/"
        if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link:
            abort(403)

    app.before_request(runs.require_unchanged)

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(InputError)
    def refuse(error: InputError) -> ResponseReturnValue:
        return Response(str(error), 400, mimetype="text/plain")

    @app.get("/")
    def page() -> ResponseReturnValue:
        render = partial(render_template, "explore.html", runs=runs, address=address())
        try:
            return render(page=Page(runs, address()))
        except InputError as error:
            return render(page=None, error=str(error)), 400

    @app.get("/pictures/<key>/<run>/<kind>.jpg")
    def picture(key: str, run: str, kind: str) -> ResponseReturnValue:
        sides = runs.sides(address())
        listed = sides[runs.listed(address())]
        row = listed.table.row_of(key)
        if row is None or run not in sides or kind not in pictures.KINDS:
            abort(404)
        content = pictures.picture(kind, sides[run], listed, row) or abort(404)
        return Response(content, mimetype="image/jpeg", headers={"Cache-Control": "max-age=3600"})

    @app.get("/export")
    def export() -> ResponseReturnValue:
        side = Page(runs, address()).side  # which refuses each bad filter under its own key
        archive = exported(side, address().condition, runs.scratch)
        return send_file(archive, as_attachment=True, download_name="selection.zip")

    return app


def listening(port: int | None) -> socket.socket:
    """Without a port, at the first free one of the usual."""
    for number in [*USUAL_PORTS, 0] if port is None else [port]:
        try:
            return socket.create_server((HOST, number))
        except OSError as error:
            reason = "is in use" if error.errno == errno.EADDRINUSE else f"fails ({error.strerror})"
    raise InputError(f"port={number} {reason}. Name another, or leave it out to get a free one.")


def server_of(runs: Runs, listener: socket.socket) -> BaseWSGIServer:
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # else a line for each picture
    return make_server(HOST, 0, app_of(runs), threaded=True, fd=listener.fileno())
