"""Finds the code that a user names in settings, such as `module:callable`, and fingerprints its source."""

import ast
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from crackgauge.errors import SettingsError
from crackgauge.storage import fingerprint, fingerprint_file

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_imported: dict[str, str] = {}  # each local module's fingerprint when this process last looked
_UNKNOWN_SETTING = "there is no such setting (docs/settings.md lists them)"
Model = TypeVar("Model", bound=BaseModel)


def _parts(name: str) -> tuple[str, str]:
    """Return the module and attribute names in `module:callable`, and make the working folder importable."""
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), attribute]) or module.endswith(".py"):
        raise SettingsError(f"{name!r} is not module:callable. For `make` in nets/mine.py, write nets.mine:make.")
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # last, so that the user's files hide no library
    invalidate_caches()
    return module, attribute


def _locate(module: str) -> ModuleSpec | None:
    """Find a module without importing it or the packages above it."""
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
    """Yield every dotted name that a file imports, including the imports inside its functions."""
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


def _local_files(start: str) -> dict[str, Path]:
    """Return the file of `start` and of each module that it imports, even indirectly, by module name.

    Installed libraries and crackgauge's own modules are left out.
    """
    files: dict[str, Path] = {}
    seen, waiting = {""}, [start]
    while waiting:
        if (module := waiting.pop()) in seen or module.partition(".")[0] == "crackgauge":
            continue
        seen.add(module)
        waiting.append(module.rpartition(".")[0])
        if (file := _file(module)) and not _is_installed(file):
            files[module] = file
            waiting += _imports(module, file) if file.suffix == ".py" else ()
    return files


def _forget_if_edited(files: dict[str, Path]) -> None:
    """Unload the user's modules after an edit, or a notebook or a long study would go on running the old code."""
    now = {module: fingerprint_file(file) for module, file in files.items()}
    if any(_imported.get(module, content) != content for module, content in now.items()):
        for module in {*_imported, *files} - {"__main__"}:
            sys.modules.pop(module, None)
        for file in files.values():
            Path(cache_from_source(str(file))).unlink(missing_ok=True)  # it tells edits apart by whole seconds only
    _imported.update(now)


def find_own(name: str) -> Callable[..., Any]:
    """Import the function or class that `module:callable` names, from the working folder or an installed package."""
    module, attribute = _parts(name)
    top = module.partition(".")[0]
    beside, found = PathFinder.find_spec(top, [str(Path.cwd())]), _file(top)
    if beside and beside.origin and found and _is_installed(found):
        raise SettingsError(f"An installed library is named {top} too, and hides yours. Rename {beside.origin}.")
    _forget_if_edited(_local_files(module))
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
    """Return whether the function's signature accepts these arguments."""
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def find_in(library: ModuleType, name: str) -> Callable[..., Any]:
    """Return the class `name` of `library`, ignoring case. A `module:callable` name is imported instead."""
    if ":" in name:
        return find_own(name)
    classes = {key.lower(): value for key, value in vars(library).items() if inspect.isclass(value)}
    if name.lower() not in classes:
        near = [classes[key].__name__ for key in get_close_matches(name.lower(), classes)]
        advice = f"Did you mean {' or '.join(near)}?" if near else "Name other code as module:callable."
        raise SettingsError(f"{library.__name__} has no class {name!r}. {advice}")
    return classes[name.lower()]


def call_checked(function: Callable[..., Any], name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Call a function with keywords from the user's settings. If they do not fit, the error shows its signature."""
    if not can_call(function, *arguments, **keywords):
        given = ", ".join(keywords) or "no options"
        raise SettingsError(f"{name}{inspect.signature(function)} cannot be called with {given}.")
    return function(*arguments, **keywords)


def validated(model: type[Model], values: Any, name: str) -> Model:
    """Return `values` as an instance of the pydantic `model`, or raise `SettingsError` with each wrong key.

    `name` is the group of settings, such as `split`, which the error puts before each key.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        lines = []
        for fault in error.errors():
            key = ".".join(map(str, (name, *fault["loc"]))).strip(".") or "settings"
            is_unknown = fault["type"] == "extra_forbidden"
            lines.append(f"{key}: {_UNKNOWN_SETTING if is_unknown else fault['msg']}")
        raise SettingsError("\n".join(lines)) from None


def source_fingerprint(name: str, required: bool = True) -> str:
    """Return a hash of the source code behind `module:callable`, so that an edit to the code is noticed.

    The hash covers the module and every local module that it imports or, for an installed package, all the package's
    Python files. Code with no source file, as in a notebook, raises `SettingsError` if `required` is true.
    """
    find_own(name)
    module = _parts(name)[0]
    files = _local_files(module)
    if (file := _file(module)) and _is_installed(file):
        top = module.partition(".")[0]
        folders = [Path(folder) for folder in getattr(_locate(top), "submodule_search_locations", None) or ()]
        files = {path.relative_to(folder).as_posix(): path for folder in folders for path in folder.rglob("*.py")}
        files[module] = file
    if required and not files and not module.startswith("crackgauge."):
        raise SettingsError(
            f"{name} has no source file, so an edit to it could not be noticed. Move it into a module of its own."
        )
    return fingerprint({key: fingerprint_file(path) for key, path in files.items()})
