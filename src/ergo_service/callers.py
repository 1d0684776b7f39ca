"""Who is asking."""

from dataclasses import dataclass
from typing import Literal

from .errors import Forbidden

Scope = Literal["run", "approve", "admin"]
OPERATOR = "operator"
"""The caller behind the server's own token."""


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    """Owns sessions and a workspace. Several tokens may stand for one caller."""
    token: str
    """The token's name, which an approval records."""
    scopes: frozenset[Scope]

    @property
    def is_admin(self) -> bool:
        return "admin" in self.scopes

    def sees(self, owner: str) -> bool:
        return owner == self.name or self.is_admin

    def require(self, scope: Scope) -> None:
        if scope not in self.scopes and not self.is_admin:
            cause = f"The token '{self.token}' lacks the scope '{scope}'."
            raise Forbidden(cause, "Ask the operator for one that has it.", code="missing-scope")
