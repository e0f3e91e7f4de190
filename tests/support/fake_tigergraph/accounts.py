"""The fake server's authentication. Unlike a new TigerGraph installation, it is always enabled."""

import base64
import secrets
from dataclasses import dataclass, field

from tests.support.fake_tigergraph.messages import make_error_response, make_json_response


@dataclass
class FakeAccounts:
    """The credentials that the fake server accepts: a password, a secret or a bearer token."""

    username: str = "tigergraph"
    password: str = "tigergraph"
    secret: str = "fake-tigergraph-secret"
    tokens: set[str] = field(default_factory=set)
    rest_requires_token: bool = False
    """If True, REST++ accepts only tokens, as with the setting RESTPP.Factory.EnableAuth."""

    def create_token(self):
        """Create and return a valid bearer token."""
        token = secrets.token_hex(16)
        self.tokens.add(token)
        return token

    def expire_tokens(self):
        """Invalidate every token."""
        self.tokens.clear()

    def check_credentials(self, request):
        """Return the error response if `request` has no valid credentials, and otherwise None."""
        scheme, _, credential = request.headers.get("authorization", "").partition(" ")
        if scheme == "Bearer":
            if credential in self.tokens:
                return None
            # A real server also includes the token in its message.
            return make_error_response(
                "REST-10016", f"Access Denied: token = '{credential}' is invalid.", 403
            )
        if self.rest_requires_token and request.path.startswith("/restpp/"):
            return make_error_response(
                "REST-10016", "Access Denied because the input token is empty.", 403
            )
        valid_logins = (f"{self.username}:{self.password}", f"__GSQL__secret:{self.secret}")
        if base64.b64decode(credential).decode() in valid_logins:
            return None
        return make_json_response(401, error=True, message="Authentication failed.")

    def handle_token_request(self, request):
        """Respond with a new token if `request` has a valid secret in its body, or credentials."""
        secret = request.parse_json().get("secret")
        if secret is None:
            if error_response := self.check_credentials(request):
                return error_response
        elif secret != self.secret:
            return make_json_response(400, error=True, message=f"The secret {secret} is not valid.")
        return make_json_response(
            error=False, message="", token=self.create_token(), expiration="in a week"
        )
