"""Who may look and who may act: one token, and what is derived from it."""

import fcntl
import hmac
import os
import secrets

from starlette.requests import Request
from starlette.responses import Response

from jobd.core.errors import ConfigError
from jobd.store.files import make_shared_directory, open_shared

TOKEN_FILE = "dashboard.token"
_SHORTEST_TOKEN = 16
_LOGIN_LASTS = 30 * 86400


def load_token(state_dir: str) -> str:
    """Made on first use. The lock makes processes that start together agree on it."""
    make_shared_directory(state_dir)
    path = os.path.join(state_dir, TOKEN_FILE)
    try:
        with open(open_shared(path), "r+", encoding="utf-8-sig") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not (token := file.read().strip()):
                token = secrets.token_urlsafe(32)
                os.write(file.fileno(), f"{token}\n".encode())
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"can't use the dashboard's token file {path}: {error}") from None
    if len(token) < _SHORTEST_TOKEN:
        raise ConfigError(
            f"the token in {path} is under {_SHORTEST_TOKEN} characters. Delete it for a new one"
        )
    return token


class Access:
    def __init__(self, token: str) -> None:
        self.token = token
        self.form_key = self._derive("form")
        self._session = self._derive("session")
        # Browsers share cookies between a host's ports, so each installation needs its own name.
        self._cookie = f"jobd_{self._derive('cookie')[:8]}"

    def is_token(self, given: str) -> bool:
        return _same(given.strip(), self.token)

    def has_bearer(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given)

    def is_logged_in(self, request: Request) -> bool:
        return _same(request.cookies.get(self._cookie, ""), self._session)

    def is_own_form(self, request: Request, form: dict[str, str]) -> bool:
        site = request.headers.get("sec-fetch-site", "same-origin")
        return site == "same-origin" and _same(form.get("key", ""), self.form_key)

    def log_in(self, response: Response, path: str, secure: bool) -> None:
        # Lax, so that a link in an alert opens logged in. No GET changes anything.
        response.set_cookie(
            self._cookie, self._session, _LOGIN_LASTS, path=path, secure=secure, httponly=True, samesite="lax"
        )

    def log_out(self, response: Response, path: str) -> None:
        response.delete_cookie(self._cookie, path)

    def _derive(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), "sha256").hexdigest()


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())
