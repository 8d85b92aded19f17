"""A photo with its cracks drawn on it."""

import cv2
import numpy as np

from crackgauge.results import PhotoResult

LONGEST_SIDE_PX = 1600
_CRACK, _PROBE, _INK, _PAPER = (255, 40, 110), (0, 200, 255), (20, 20, 20), (255, 255, 255)
NUMBERED_CRACKS = 20  # the widest; more numbers would hide the photo
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def _tag(picture: np.ndarray, text: str, point: np.ndarray, colour: tuple[int, int, int]) -> None:
    x, y = np.rint(point).astype(int).tolist()
    cv2.circle(picture, (x, y), 8, colour, 2, cv2.LINE_AA)
    (width, height), _ = cv2.getTextSize(text, _FONT, 0.55, 1)
    left = max(min(x + 12, picture.shape[1] - width - 6), 0)
    top = max(min(y - height - 12, picture.shape[0] - height - 8), 0)
    cv2.rectangle(picture, (left, top), (left + width + 6, top + height + 8), _PAPER, cv2.FILLED)
    cv2.putText(picture, text, (left + 3, top + height + 3), _FONT, 0.55, _INK, 1, cv2.LINE_AA)


def draw_overlay(rgb: np.ndarray, result: PhotoResult) -> np.ndarray:
    """Centrelines, each crack's number where it is widest, and the probes."""
    reduction = -(-max(rgb.shape[:2]) // LONGEST_SIDE_PX)  # a whole number, which OpenCV averages far sooner
    reduction = min(reduction, *rgb.shape[:2])
    picture = cv2.resize(rgb, None, fx=1 / reduction, fy=1 / reduction, interpolation=cv2.INTER_AREA)

    def placed(points: np.ndarray | tuple[float, float]) -> np.ndarray:
        return (np.asarray(points) + 0.5) / reduction - 0.5

    lines = [np.rint(placed(line) * 16).astype(np.int32) for crack in result.cracks for line in crack.branches]
    drawn = cv2.polylines(picture.copy(), lines, False, _CRACK, 2, cv2.LINE_AA, shift=4)
    picture = cv2.addWeighted(drawn, 0.75, picture, 0.25, 0)
    widest = sorted(result.cracks, key=lambda crack: (-(crack.width_max_mm or 0), -crack.width_max_px))
    for crack in reversed(widest[:NUMBERED_CRACKS]):
        _tag(picture, str(crack.id), placed(crack.width_max_at), _PAPER)
    for number, probe in enumerate(result.probes, 1):
        if 0 <= probe.x < rgb.shape[1] and 0 <= probe.y < rgb.shape[0]:
            _tag(picture, f"P{number}", placed((probe.x, probe.y)), _PROBE)
    return picture
