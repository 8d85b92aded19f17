"""The part of the review page's API that corrects a photo. Each request answers with the photo's new result."""

from typing import Annotated

from fastapi import APIRouter, Body
from fastapi.responses import Response
from pydantic import BaseModel, Field

from crackgauge.corrections import Correction
from crackgauge.corrections.kinds import Point, Text
from crackgauge.errors import DataError
from crackgauge.results import as_record
from crackgauge.review.open_photo import OpenPhoto
from crackgauge.web.api import WorkspaceArg, json_response

router = APIRouter(prefix="/api")
SeenAt = Annotated[Point | None, Body()]  # a point on the crack as the page shows it
SeenCracks = Annotated[dict[int, Point], Body(min_length=1)]  # such a point for each crack, by its id


class AssessmentForm(BaseModel):
    """What the engineer typed about a crack. `OpenPhoto.assess` describes the fields."""

    seen_at: Point | None = None
    note: Text = ""
    recommendation: Text = ""
    width_mm: float | None = Field(default=None, gt=0, le=1e4)
    grade: Text | None = None
    reason: Text = ""


def _same_crack(opened: OpenPhoto, crack_id: int, seen_at: Point | None) -> int:
    """Return `crack_id` if that crack still lies at `seen_at`. Another tab, or an upgrade, can renumber cracks."""
    if seen_at and opened.probe(*seen_at, crack_id).result.crack_id is None:
        raise DataError("This photo's cracks have changed since they were shown, so nothing was done. Look again.")
    return crack_id


def _same_cracks(opened: OpenPhoto, seen: dict[int, Point]) -> list[int]:
    # A crack that is widest where the page saw it is the same one, which saves measuring thousands of profiles.
    widest = {crack.id: as_record(crack.width_max_at) for crack in opened.result.all_cracks}
    return [each if widest.get(each) == list(at) else _same_crack(opened, each, at) for each, at in seen.items()]


@router.post("/correct")
def correct(
    workspace: WorkspaceArg, name: str, correction: Annotated[Correction, Body()], confirmed: bool = False
) -> Response:
    """Add a correction. A doubtful scale is refused unless it is `confirmed`."""
    return json_response(workspace.edit(name, lambda opened: opened.correct(correction, confirmed)))


@router.post("/accept")
def accept(workspace: WorkspaceArg, name: str, crack: int, seen_at: SeenAt = None) -> Response:
    """Accept a line that the model doubts (a candidate) as a crack, so that it is graded."""
    return json_response(workspace.edit(name, lambda opened: opened.accept(_same_crack(opened, crack, seen_at))))


@router.post("/reject")
def reject(
    workspace: WorkspaceArg, name: str, crack: int, branch: int | None = None, seen_at: SeenAt = None
) -> Response:
    """Reject a crack or a doubtful line (candidate), or one of its branches."""
    return json_response(
        workspace.edit(name, lambda opened: opened.reject(_same_crack(opened, crack, seen_at), branch))
    )


@router.post("/reject-all")
def reject_all(workspace: WorkspaceArg, name: str, cracks: SeenCracks) -> Response:
    """Reject several cracks or doubtful lines (candidates) in one step."""
    return json_response(workspace.edit(name, lambda opened: opened.reject_all(_same_cracks(opened, cracks))))


@router.post("/join")
def join(workspace: WorkspaceArg, name: str, cracks: SeenCracks) -> Response:
    """Make one crack of several."""
    return json_response(workspace.edit(name, lambda opened: opened.join(_same_cracks(opened, cracks))))


@router.post("/assess")
def assess(workspace: WorkspaceArg, name: str, crack: int, form: AssessmentForm) -> Response:
    """Store what the engineer says of a crack. An empty form takes back what they said before."""
    stated = form.model_dump(exclude={"seen_at"})
    view = workspace.edit(name, lambda opened: opened.assess(_same_crack(opened, crack, form.seen_at), **stated))
    return json_response(view)


@router.post("/remove")
def remove(workspace: WorkspaceArg, name: str, correction: str) -> Response:
    """Take back the correction with this id."""
    return json_response(workspace.edit(name, lambda opened: opened.remove(correction)))


@router.post("/copy-scale")
def copy_scale(workspace: WorkspaceArg, name: str, source: str) -> Response:
    """Give a photo the scale of another."""
    return json_response(workspace.edit(name, lambda _: workspace.session.copy_scale(source, name)))


@router.post("/take-back-scale")
def take_back_scale(workspace: WorkspaceArg, name: str, source: str) -> Response:
    """Remove from a photo the scale that it got from another."""
    return json_response(workspace.edit(name, lambda _: workspace.session.take_back_scale(source, name)))


@router.post("/undo")
def undo(workspace: WorkspaceArg, name: str) -> Response:
    """Undo the last change to a photo's corrections."""
    return json_response(workspace.edit(name, lambda opened: opened.undo()))


@router.post("/reviewed")
def mark_reviewed(workspace: WorkspaceArg, name: str, reviewed: bool) -> Response:
    """Mark a photo as reviewed, or take the mark away."""
    return json_response(workspace.edit(name, lambda opened: opened.mark_reviewed(reviewed)))
