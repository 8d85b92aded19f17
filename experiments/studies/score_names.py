"""The names by which tables take and show scores."""

from collections.abc import Iterable, Sequence

from crackgauge import scoring
from crackgauge.errors import SettingsError

_HEADINGS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "iou": "IoU",
    "photo_precision": "Precision per photo",
    "photo_recall": "Recall per photo",
    "photo_f1": "F1 per photo",
    "photo_iou": "IoU per photo",
    "centreline_iou": "Centreline IoU",
    "cldice": "clDice",
    "ods": "ODS",
    "ois": "OIS",
}
# The CSV file always has these, under their headings. Any other score goes by its own name there.
STANDARD = (*_HEADINGS, "f1_tolerant", "ods_tolerant", "ois_tolerant")
_HEADINGS |= {"pa": "PA", "mpa": "mPA", "miou": "mIoU", "fwiou": "FWIoU", "best_f1": "Best F1", "loss": "Loss"}
TUNED = ("best_f1", "ods", "ois", "ods_tolerant", "ois_tolerant")
LOWER_IS_BETTER = ("loss", "reported_pieces", "reported_candidates")
TOLERANT = "_tolerant"


def stored_name(score: str) -> str:
    """Return the key under which a record stores the score."""
    return score + scoring.TUNED if score in TUNED else score


def heading(score: str, tolerance_px: int) -> str:
    """Return a score's name as a table shows it, such as "F1 within 2 px" for `f1_tolerant`."""
    strict = score.removesuffix(TOLERANT)
    if strict not in _HEADINGS:
        return score
    return _HEADINGS[strict] + (f" within {tolerance_px} px" if strict != score else "")


def check_scores(shown: Sequence[str], compared: Sequence[str], logged: Iterable[str] = ()) -> None:
    """Raise a SettingsError unless each score is built in or `logged`, and each of `compared` can have an interval."""
    built_in = scoring.score_names()
    known = sorted({*built_in, "loss", *(score.removesuffix(scoring.TUNED) for score in logged)})
    for score in (*shown, *compared):
        if score not in known:
            raise SettingsError(f"There is no score {score!r}. Choose from {', '.join(known)}.")
        if score in compared and (score in TUNED or score not in built_in):
            why = "is tuned on the test set" if score in TUNED else "is not recorded for each photo"
            raise SettingsError(f"{score} {why}, so it can have no interval. Compare f1.")
