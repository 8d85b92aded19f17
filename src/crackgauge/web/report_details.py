"""The API of the dialog that sets the report's title, the details of the inspection and the signature block."""

from typing import Annotated, Any

from fastapi import APIRouter, Body

from crackgauge.errors import SettingsError
from crackgauge.outputs import ask_for
from crackgauge.outputs.ledger import Ledger
from crackgauge.pipeline.inspection import DETAIL_NAMES, read_details
from crackgauge.web.api import WorkspaceArg

router = APIRouter(prefix="/api")


@router.get("/details")
def details(workspace: WorkspaceArg) -> dict[str, Any]:
    """Return the title and each detail, as text that the dialog can show and send back."""
    folder = workspace.results.folder
    stored = read_details(folder)
    return {"title": Ledger.read(folder).title or "", **{name: getattr(stored, name) or "" for name in DETAIL_NAMES}}


@router.post("/details")
def set_details(workspace: WorkspaceArg, typed: Annotated[dict[str, str], Body()]) -> dict[str, Any]:
    """Store the texts that are given, keep the other details, and return them all. An empty text removes a detail."""
    if unknown := set(typed) - {"title", *DETAIL_NAMES}:
        raise SettingsError(f"The report has no detail named {min(unknown)!r}.")
    title = typed.pop("title", None)
    ask_for(workspace.results, title=title, details=typed)
    workspace.changed()
    return details(workspace)
