"""A user's own network or loss, named as `module:callable`: finding it, and the source that it is made of."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from typing import Any

from crackgauge.errors import SettingsError
from crackgauge.storage import fingerprint, fingerprint_file

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_imported: dict[str, str] = {}  # each local module's fingerprint when this process last looked


def _parts(name: str) -> tuple[str, str]:
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), attribute]) or module.endswith(".py"):
        raise SettingsError(f"{name!r} is not module:callable. For `make` in nets/mine.py, write nets.mine:make.")
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # last, so that the user's files hide no library
    invalidate_caches()
    return module, attribute


def _locate(module: str) -> ModuleSpec | None:
    """Imports nothing, not even the packages above it."""
    parent = module.rpartition(".")[0]
    if not parent:
        is_made_in_memory = module in sys.modules and not getattr(sys.modules[module], "__spec__", None)
        return None if is_made_in_memory else find_spec(module)
    folders = getattr(_locate(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(module.rpartition(".")[2], list(folders)) if folders else None


def _file(module: str) -> Path | None:
    spec = _locate(module)
    return Path(spec.origin).resolve() if spec and spec.origin and spec.has_location else None


def _is_installed(file: Path) -> bool:
    return file.is_relative_to(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def _imports(module: str, file: Path) -> Iterator[str]:
    """Whatever may be a module that runs with this one, including those that a function imports."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    try:
        nodes = ast.walk(ast.parse(file.read_bytes(), file.name))
    except SyntaxError as error:
        raise SettingsError(f"{file}, line {error.lineno}: {error.msg}.") from None
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _local_files(start: str) -> tuple[dict[str, Path], set[str]]:
    """The modules that `start` leads to which are not installed, and the dotted names that they take from us."""
    files: dict[str, Path] = {}
    seen, waiting, ours = {""}, [start], set()
    while waiting:
        if (module := waiting.pop()) in seen:
            continue
        seen.add(module)
        if module.partition(".")[0] == "crackgauge":
            ours.add(module)
            continue
        waiting.append(module.rpartition(".")[0])
        if (file := _file(module)) and not _is_installed(file):
            files[module] = file
            waiting += _imports(module, file) if file.suffix == ".py" else ()
    return files, ours


def _forget_if_edited(files: dict[str, Path]) -> None:
    """In a notebook or a long study, Python would go on running what it imported before the edit."""
    now = {module: fingerprint_file(file) for module, file in files.items()}
    if any(_imported.get(module, content) != content for module, content in now.items()):
        for module in {*_imported, *files}:
            sys.modules.pop(module, None)
        for file in files.values():
            Path(cache_from_source(str(file))).unlink(missing_ok=True)  # it tells edits apart by whole seconds only
    _imported.update(now)


def find_own(name: str) -> Callable[..., Any]:
    module, attribute = _parts(name)
    top = module.partition(".")[0]
    beside, found = PathFinder.find_spec(top, [str(Path.cwd())]), _file(top)
    if beside and beside.origin and found and _is_installed(found):
        raise SettingsError(f"An installed library is named {top} too, and hides yours. Rename {beside.origin}.")
    _forget_if_edited(_local_files(module)[0])
    try:
        imported = import_module(module)
    except ImportError as error:
        raise SettingsError(
            f"{module} cannot be imported ({error}). It must be installed or lie in the working folder, {Path.cwd()}."
        ) from error
    if not callable(own := getattr(imported, attribute, None)):
        raise SettingsError(f"{imported!r} has no function or class named {attribute}.")
    return own


def can_call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def call_own(name: str, /, **keywords: Any) -> Any:
    own = find_own(name)
    if not can_call(own, **keywords):
        given = ", ".join(keywords) or "no options"
        raise SettingsError(f"{name}{inspect.signature(own)} cannot be called with {given}.")
    return own(**keywords)


def source_fingerprint(name: str) -> str:
    """Of its module and the local ones that this leads to or, for an installed package, of all its Python files."""
    find_own(name)
    module = _parts(name)[0]
    files = _local_files(module)[0]
    if (file := _file(module)) and _is_installed(file):
        top = module.partition(".")[0]
        folders = [Path(folder) for folder in getattr(_locate(top), "submodule_search_locations", None) or ()]
        files = {path.relative_to(folder).as_posix(): path for folder in folders for path in folder.rglob("*.py")}
        files[module] = file
    if not files and not module.startswith("crackgauge."):
        raise SettingsError(f"{name} has no source file by which to know an edit. Move it into a module of its own.")
    return fingerprint({key: fingerprint_file(path) for key, path in files.items()})


def borrowed_names(name: str) -> set[str]:
    """What its source imports from crackgauge, as dotted names."""
    module, attribute = _parts(name)
    return _local_files(module)[1] | ({f"{module}.{attribute}"} if module.startswith("crackgauge.") else set())
