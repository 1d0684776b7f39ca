"""The names of a project's tools, read from its Python without running it."""

import ast
import warnings
from pathlib import Path

from ergo_runtime.errors import InputError
from ergo_runtime.resources.header import read_text

_MAX_STEPS = 10_000


class ToolReader:
    """Follows lists, sums and the project's own imports to the functions."""

    def __init__(self, import_path: list[Path]) -> None:
        self._import_path = import_path
        self._modules: dict[str, tuple[str, list[ast.stmt]]] = {}
        self._seen: set[tuple[str, str]] = set()
        self.names: set[str] = set()
        self.unsure = False

    def read_name(self, module: str, name: str) -> None:
        if (module, name) in self._seen or len(self._seen) > _MAX_STEPS:
            return
        self._seen.add((module, name))
        found = False
        for statement in self._module(module)[1]:
            match statement:
                case ast.FunctionDef() | ast.AsyncFunctionDef() if statement.name == name:
                    self.names.add(_declared_name(statement).lower())
                case (
                    ast.Assign(targets=[ast.Name(id=target)], value=value)
                    | ast.AnnAssign(target=ast.Name(id=target), value=ast.expr() as value)
                    | ast.AugAssign(target=ast.Name(id=target), value=value)
                ) if target == name:
                    self._read_value(module, value)
                case ast.ImportFrom() if origin := self._imported(module, statement, name):
                    self.read_name(*origin)
                case ast.Import() | ast.ImportFrom():
                    continue
                case _:
                    self.unsure |= _may_change(statement, name)
                    continue
            found = True
        self.unsure |= not found

    def _read_value(self, module: str, value: ast.expr) -> None:
        match value:
            case ast.List(elts=items) | ast.Tuple(elts=items):
                for item in items:
                    self._read_value(module, item)
            case ast.Starred(value=inner):
                self._read_value(module, inner)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                self._read_value(module, left)
                self._read_value(module, right)
            case ast.Name(id=name):
                self.read_name(module, name)
            case ast.Attribute(value=ast.Name(id=holder), attr=name):
                imports = (s for s in self._module(module)[1] if isinstance(s, ast.ImportFrom))
                origin = next(
                    filter(None, (self._imported(module, s, holder) for s in imports)), ()
                )
                self.read_name(".".join(filter(None, origin)) or holder, name)
            case _:
                self.unsure = True

    def _imported(self, module: str, line: ast.ImportFrom, name: str) -> tuple[str, str] | None:
        package = self._module(module)[0].split(".")
        base = package[: len(package) - line.level + 1] if line.level else []
        source = ".".join(filter(None, (*base, line.module)))
        return next(((source, a.name) for a in line.names if (a.asname or a.name) == name), None)

    def _module(self, module: str) -> tuple[str, list[ast.stmt]]:
        """Its package, and its statements: none if it is not the project's own."""
        if module not in self._modules:
            self._modules[module] = ("", [])
            stem = module.replace(".", "/").lstrip("/")
            forms = {f"{stem}/__init__.py": module, f"{stem}.py": module.rpartition(".")[0]}
            paths = (
                (base / f, package) for base in self._import_path for f, package in forms.items()
            )
            if found := next((each for each in paths if each[0].is_file()), None):
                self._modules[module] = (found[1], _statements(found[0]))
        return self._modules[module]


def _statements(path: Path) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(read_text(path)).body
    except (InputError, SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # it may be for a later Python


def _declared_name(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    for decorator in function.decorator_list:
        for keyword in decorator.keywords if isinstance(decorator, ast.Call) else ():
            if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
                return str(keyword.value.value or function.name)
    return function.name


def _may_change(statement: ast.stmt, name: str) -> bool:
    """As `TOOLS.append(…)` does, or an assignment under an `if`."""
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=used, ctx=ast.Store()) | ast.Attribute(value=ast.Name(id=used)):
                if used == name:
                    return True
    return False
