"""The ASGI application: routes, and the guards in front of them."""

import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from jobd import config
from jobd.core.errors import ConfigError, JobdError, StoreUnavailable
from jobd.dashboard.access import Access, load_token
from jobd.dashboard.actions import ACTIONS
from jobd.dashboard.pages import PAGES
from jobd.dashboard.rendering import render
from jobd.dashboard.visit import Handler, Redirect, View, Visit, link
from jobd.ops.prometheus import prometheus_text
from jobd.store import open_store

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_STATIC = {"style.css": "text/css", "script.js": "text/javascript", "icon.svg": "image/svg+xml"}
_LARGEST_FORM = 4096

Endpoint = Callable[[Request], Awaitable[Response]]


def create_app(
    path: str | os.PathLike[str] | None = None,
    *,
    env: str | None = None,
    read_only: bool = False,
    prefix: str = "",
) -> "Dashboard":
    """The dashboard for a configuration file, by default the one that `jobd` commands find.

    `prefix` is the path that a proxy serves it under. Mounted in another application, it needs none.
    """
    return Dashboard(config.locate(os.fspath(path) if path else None), env, read_only, prefix)


class Dashboard:
    def __init__(self, config_path: str, env: str | None, read_only: bool, prefix: str) -> None:
        self.prefix = f"/{prefix.strip('/')}".rstrip("/")
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", self.prefix, re.ASCII):
            raise ConfigError(f"expected a prefix such as /jobd, found {prefix!r}")
        address = config.load_store_address(config_path, env)
        self.access = Access(load_token(config.load_state_dir(config_path, env)))
        self._store = open_store(address)
        self._name = address.name
        self._read_only = read_only
        self._app = Starlette(
            routes=[
                Route("/healthz", PlainTextResponse("ok\n")),
                Route("/metrics", self._metrics),
                Route("/login", self._login, methods=["GET", "POST"]),
                Route("/logout", self._logout, methods=["POST"]),
                *(Route(f"/static/{name}", _static(name)) for name in _STATIC),
                *(Route(path, self._page(handler)) for path, handler in PAGES.items()),
                *(Route(path, self._action(handler), methods=["POST"]) for path, handler in ACTIONS.items()),
            ],
            exception_handlers={HTTPException: self._refusal},
        )
        self._app.router.redirect_slashes = False  # it would name a host and scheme that a proxy hides

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": list(message["headers"])}
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if self.prefix and scope["type"] == "http":  # the proxy may or may not have cut it off
            rest = re.sub(f"^{re.escape(self.prefix)}(?=/|$)", "", scope["path"]) or "/"
            scope = {**scope, "root_path": self.prefix, "path": self.prefix + rest}
        await self._app(scope, receive, send_with_headers)

    def _page(self, handler: Handler) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            if not self.access.is_logged_in(request):
                raise HTTPException(401)
            return await run_in_threadpool(self._answer, request, handler)

        return endpoint

    def _action(self, handler: Handler) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            await self._check_form(request)
            if self._read_only:
                raise HTTPException(403, "This dashboard is read-only.")
            return await run_in_threadpool(self._answer, request, handler)

        return endpoint

    async def _check_form(self, request: Request) -> None:
        if not self.access.is_logged_in(request):
            raise HTTPException(401)
        if not self.access.is_own_form(request, await _form(request)):
            raise HTTPException(403, "That request did not come from this dashboard. Nothing was changed.")

    def _answer(self, request: Request, handler: Handler) -> Response:
        try:
            result = handler(Visit(self._store, {**request.query_params, **request.path_params}))
        except (StoreUnavailable, ConfigError) as error:
            result = _problem(503, "The store is away", str(error))
        except JobdError as error:
            status, heading = (
                (404, "Nothing to show") if request.method == "GET" else (409, "That didn't work")
            )
            result = _problem(status, heading, str(error))
        if isinstance(result, Redirect):
            return RedirectResponse(_base(request) + result.to, 303)
        return self._html(request, result)

    def _html(self, request: Request, view: View) -> Response:
        base, query = _base(request), dict(request.query_params)
        path = request.scope["path"].removeprefix(base)
        context: dict[str, Any] = {"base": base}
        if self.access.is_logged_in(request):
            kept = {key: value for key, value in query.items() if key not in ("done", "count", "skipped")}
            context |= {
                "name": self._name,
                "form_key": self.access.form_key,
                "can_act": not self._read_only,
                "live": request.method == "GET",
                "path": path,
                "query": query,
                "here": link(path, **kept),
            }
        return HTMLResponse(render(view.template, context | view.values), view.status)

    async def _refusal(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        if not self.access.is_logged_in(request):
            return self._html(request, View("login", {"refused": False}, 401))
        return self._html(request, _problem(error.status_code, "That didn't work", error.detail))

    async def _login(self, request: Request) -> Response:
        given = (await _form(request) if request.method == "POST" else request.query_params).get("token")
        if given is None or not self.access.is_token(given):
            refused = given is not None
            return self._html(request, View("login", {"refused": refused}, 401 if refused else 200))
        response = RedirectResponse(f"{_base(request)}/", 303)
        secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        self.access.log_in(response, _base(request) or "/", secure)
        return response

    async def _logout(self, request: Request) -> Response:
        await self._check_form(request)
        response = RedirectResponse(f"{_base(request)}/login", 303)
        self.access.log_out(response, _base(request) or "/")
        return response

    def _metrics(self, request: Request) -> Response:
        if not (self.access.has_bearer(request) or self.access.is_logged_in(request)):
            return PlainTextResponse(
                "Send the token as a bearer token.\n", 401, {"WWW-Authenticate": "Bearer"}
            )
        try:
            return Response(prometheus_text(self._store), media_type="text/plain; version=0.0.4")
        except JobdError as error:
            return PlainTextResponse(f"{error}\n", 503)


def _base(request: Request) -> str:
    return str(request.scope.get("root_path", "")).rstrip("/")


def _problem(status: int, heading: str, detail: str) -> View:
    return View("problem", {"heading": heading, "detail": detail, "away": status == 503}, status)


def _static(name: str) -> Response:
    return Response((Path(__file__).parent / "static" / name).read_bytes(), media_type=_STATIC[name])


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LARGEST_FORM:
            raise HTTPException(413)
    return dict(parse_qsl(body.decode(errors="replace")))
