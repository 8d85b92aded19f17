"""What `crackgauge evaluate` writes: a page of the scores and the worst photos, and the figures as JSON and CSV."""

from pathlib import Path

from jinja2 import ChoiceLoader, PackageLoader

from crackgauge import scoring
from crackgauge.experiments.evaluation.curves import draw_curves
from crackgauge.experiments.evaluation.pictures import COLOURS, grading_sheet
from crackgauge.experiments.evaluation.scores import PIXELS, REPORTED, Evaluation
from crackgauge.experiments.training.record import ScoreRecord
from crackgauge.outputs.pages import embed, templates
from crackgauge.outputs.spreadsheet import write_csv
from crackgauge.storage import write_json, write_text

VIEW_TITLES = {REPORTED: "As measure reports", PIXELS: "Pixels above the threshold"}
SCORE_TITLES = {
    "centreline_iou": "Centreline IoU",
    "cldice": "clDice",
    "graded_on_crack": "Graded on a crack",
    "pieces": "Pieces of a long crack",
    "candidates": "Candidates to check, median",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "iou": "IoU",
    "miou": "mIoU",
    "f1_tolerant": "F1 within {} px",
    "photo_precision": "Precision, mean of photos",
    "photo_recall": "Recall, mean of photos",
    "photo_f1": "F1, mean of photos",
    "photo_iou": "IoU, mean of photos",
    "ods_test_tuned": "ODS, tuned on these photos",
    "ois_test_tuned": "OIS, tuned on these photos",
    "ods_tolerant_test_tuned": "ODS within {} px",
    "ois_tolerant_test_tuned": "OIS within {} px",
}


def score_table(evaluation: Evaluation) -> list[list[str]]:
    """Return a header, and a row for each score that the model has."""
    scores = evaluation.scores()
    views = [view for view in VIEW_TITLES if view in scores]
    rows = [
        [
            title.format(evaluation.tolerance_px),
            *(f"{scores[view][name]:.3f}" if name in scores[view] else "" for view in views),
        ]
        for name, title in (SCORE_TITLES | {name: name for name in evaluation.own_scores}).items()
        if any(name in scores[view] for view in views)
    ]
    return [["Score", *(VIEW_TITLES[view] for view in views)], *rows]


def _write_photos_csv(path: Path, evaluation: Evaluation) -> None:
    names, rows = ("centreline_iou", *scoring.PER_PHOTO_SCORES, "cldice"), []
    for photo in sorted(evaluation.photos, key=lambda photo: -photo.wrong_px):
        counts, scores = photo.final_counts, scoring.scores([photo.final_counts])
        rows.append([photo.name, counts["line_fn"], counts["line_fp"], *(scores[name] for name in names)])
    write_csv(path, ["photo", "missed_px", "invented_px", *names], rows)


def write_evaluation(folder: Path, evaluation: Evaluation, record: ScoreRecord, split: str) -> Path:
    """Write evaluation.html and .json, photos.csv and precision-recall.svg into the folder. Return the page's path."""
    model, page = evaluation.model, folder / "evaluation.html"
    facts = {"model": record.model, "threshold": model.threshold, "data": record.data, "split": split}
    facts |= record.model_dump(include={"tolerance_px", "subset_of", "note"})
    facts |= {"left_out": evaluation.left_out, "knows_training_photos": bool(model.seen_hashes)}
    photos = [{"name": photo.name, "counts": photo.counts} for photo in evaluation.photos]
    write_json(folder / "evaluation.json", {"format": 1, **facts, "scores": evaluation.scores(), "photos": photos})
    loaders = [PackageLoader(__package__), PackageLoader("crackgauge.outputs")]
    template = templates().overlay(loader=ChoiceLoader(loaders)).get_template("evaluation.html")
    context = {"count": len(photos), "table": score_table(evaluation), "worst": evaluation.worst, "colours": COLOURS}
    sheet = grading_sheet(evaluation.grading_tiles) if evaluation.grading_tiles else None
    helpers = {"centreline_iou": scoring.centreline_iou, "embed": embed}
    curves = draw_curves({record.data: {record.model: [record]}})
    write_text(folder / "precision-recall.svg", curves)
    write_text(page, template.render(facts | context | helpers, sheet=sheet, curves=curves))
    _write_photos_csv(folder / "photos.csv", evaluation)
    return page
