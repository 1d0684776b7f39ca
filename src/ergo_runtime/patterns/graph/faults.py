"""A bad graph raises its first fault, which carries the others for a check to list."""

from ...errors import InputError

MAX_FAULTS = 100


class BadGraph(InputError):
    faults: list[InputError]


class Faults(list[InputError]):
    def add(self, fault: InputError) -> None:
        self.append(fault)
        if len(self) >= MAX_FAULTS:
            self.raise_any()

    def raise_any(self) -> None:
        if self:
            first = self[0]
            error = BadGraph(
                first.cause, first.fix, path=first.path, line=first.line, code=first.code
            )
            error.faults = list(self)
            raise error from None


def every_fault(error: InputError) -> list[InputError]:
    return error.faults if isinstance(error, BadGraph) else [error]
