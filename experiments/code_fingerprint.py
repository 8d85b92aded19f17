"""A fingerprint of just that part of crackgauge's code which some work runs.

It follows names from one top-level definition to the next. Comments, docstrings, layout, annotations and messages
do not count, so that an upgrade costs a user only the runs that it could change.
"""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from crackgauge.storage import fingerprint

_PACKAGE = "crackgauge."
# These decide what is shown or where it is kept, never what is computed.
_BYSTANDERS = (
    "crackgauge.errors",
    "crackgauge.progress",
    "crackgauge.storage",
    "crackgauge.experiments.training.hardware",
    "crackgauge.experiments.tracking",
    "crackgauge.workspace",
    "crackgauge.lightning_modules.own_code",
)


class _Essentials(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        is_message = isinstance(node.value, ast.Call) and ast.unparse(node.value.func) == "console.print"
        return None if is_message or isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise()

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.annotation = ast.Constant(None)
        return self.generic_visit(node)


@dataclass(frozen=True, eq=False)
class _Module:
    name: str
    definitions: dict[str, list[ast.stmt]]
    imports: dict[str, str]  # the dotted name of each thing that it takes from elsewhere in crackgauge


@cache
def _read(module: str) -> _Module | None:
    """None unless the dotted name is a module."""
    try:
        spec = find_spec(module) if module.startswith(_PACKAGE) else None
    except ModuleNotFoundError:
        return None
    if not spec or not spec.origin:
        return None
    tree = _Essentials().visit(ast.parse(Path(spec.origin).read_bytes()))
    definitions: dict[str, list[ast.stmt]] = defaultdict(list)
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            definitions[statement.name].append(statement)
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                definitions[node.id].append(statement)
    imports = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and f"{node.module}.".startswith(_PACKAGE)
        for alias in node.names
    }
    return _Module(module, dict(definitions), imports)


def _uses(statement: ast.stmt, module: _Module) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Name):
            yield f"{module.name}.{node.id}"
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in module.imports:
            yield f"{module.imports[node.value.id]}.{node.attr}"  # as in `scoring.pool`


@cache
def _text_and_uses(module: _Module, name: str) -> tuple[list[str], set[str]]:
    statements = module.definitions[name]
    return list(map(ast.unparse, statements)), {used for statement in statements for used in _uses(statement, module)}


def dotted_name(code: Any) -> str:
    """Of the top-level definition behind a function, a class, an instance or a partial."""
    if isinstance(code, partial):
        return dotted_name(code.func)
    named = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}.{named.__qualname__.partition('.')[0]}"


def reached_code(roots: Iterable[Any], stop_at: Collection[str] = ()) -> dict[str, list[str]]:
    """The text of each definition that the roots lead to. A root is code, or its or a module's dotted name."""
    waiting = [root if isinstance(root, str) else dotted_name(root) for root in roots]
    waiting += [f"{root}.{name}" for root in waiting if (whole := _read(root)) for name in whole.definitions]
    reached, seen = {}, set(stop_at)
    while waiting:
        dotted = waiting.pop()
        home, _, name = dotted.rpartition(".")
        if dotted in seen or home in _BYSTANDERS or not (module := _read(home)):
            continue
        seen.add(dotted)
        if name in module.definitions:
            reached[dotted], uses = _text_and_uses(module, name)
            waiting += uses
        elif name in module.imports:
            waiting.append(module.imports[name])
    return reached


def code_fingerprint(roots: Iterable[Any], stop_at: Collection[str] = ()) -> str:
    """A definition that moves to another module keeps it."""
    return fingerprint(sorted(reached_code(roots, stop_at).values()))
