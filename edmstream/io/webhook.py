"""Posts alerts to a URL."""

import base64
import http.client
import json
from contextlib import closing
from urllib.parse import quote

from edmstream.io.address import Address, Security
from edmstream.io.transport import Sink

_TIMEOUT = 10.0
_CHAT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class Webhook(Sink):
    """One POST for each alert in the lines. Any answer but 2xx is a failure, so no redirect is followed."""

    def __init__(self, address: Address, security: Security) -> None:
        self._address = address
        self._path = "/" + quote(address.path, safe="/?&=%:@!$'()*+,;")
        self._headers = {"Content-Type": "application/json", "User-Agent": "edmstream"}
        if address.user:
            pair = f"{address.user}:{address.password or ''}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        elif token := (security.webhook_token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("EDMSTREAM_WEBHOOK_TOKEN must be one line of ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        self._posted: set[str] = set()

    def send(self, lines: bytes) -> None:
        for step in map(json.loads, lines.splitlines()):
            for alert in step["alerts"]:
                if alert["id"] not in self._posted:
                    # Chat services show `text`, and would take <...> in a name for a link or a mention.
                    text = f"{step['stream']}: {alert['message']}".translate(_CHAT_ESCAPES)
                    about = {"stream": step["stream"], "value": step["value"], "regime": step["regime"]}
                    self._post(alert["id"], json.dumps(about | alert | {"text": text}).encode())
                    self._posted.add(alert["id"])

    def confirm(self) -> int:
        self._posted.clear()
        return 0

    def _post(self, key: str, body: bytes) -> None:
        address = self._address
        kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
        try:
            with closing(kind(address.host, address.port, timeout=_TIMEOUT)) as connection:
                connection.request("POST", self._path, body, self._headers | {"Idempotency-Key": key})
                status = connection.getresponse().status
        except http.client.HTTPException as error:
            raise OSError(f"the answer was not HTTP ({type(error).__name__})") from None
        if not 200 <= status < 300:
            raise OSError(f"it answered with status {status}")
