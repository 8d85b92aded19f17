"""The shipped model on real photos that it never trained on, as `crackgauge measure` reports them by default.

    CRACKGAUGE_DATA=... python benchmarks/shipped_accuracy.py [--model BUNDLE] [--validation] [--sheets DIR]
    CRACKGAUGE_DATA=... python benchmarks/shipped_accuracy.py --ablation

Choose settings with --validation. Without it, the photos that were set aside for the final score are used.
"""

import argparse
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from crackgauge import scoring
from crackgauge.datamodules.shipped.sets import cracked_walls, of_sets
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.experiments.evaluation.pictures import grading_sheet
from crackgauge.experiments.evaluation.scores import REPORTED, bundle_model, evaluate, reported_counts
from crackgauge.experiments.settings import PRESETS, resolve
from crackgauge.experiments.training.data import ship_splits
from crackgauge.grading import find_scheme
from crackgauge.labels.decoding import CRACK
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.photos.pixels import write_image
from crackgauge.pipeline.measurer import Measurer
from crackgauge.synthetic import Camera, Scene, concrete, render, wandering_crack


def labelled_sets(is_validation):
    """Every second scene validates. The close-up sets are scored whole, but for deepcrack's own training photos."""
    names = "cracksight", "bridges", "deepcrack", "uav75", "cfd"
    sets = {name: sorted(PUBLIC_SETS[name].read(), key=lambda sample: sample.name) for name in names}
    sets["deepcrack"] = [sample for sample in sets["deepcrack"] if (sample.split != "test") == is_validation]
    steps = {"deepcrack": 5, "uav75": 2, "cfd": 4} if is_validation else {}
    return {
        name: samples[not is_validation :: 2] if name in names[:2] else samples[:: steps.get(name)]
        for name, samples in sets.items()
    }


def unlabelled_sets(is_validation):
    """Photos from the shipped model's own sets that are known only to be cracked or crack-free."""
    whole = resolve(PRESETS / "shipped.yaml").split.model_copy(update={"max_val": None, "max_test": None})
    held_out = ship_splits(whole)["val" if is_validation else "test"]
    return {
        "`sdnet-walls`, crack-free": of_sets(held_out, "sdnet-walls"),
        "`sdnet-walls`, cracked": cracked_walls(held_out),
        "`streets`, screened as crack-free": [scene for scene in of_sets(held_out, "streets") if scene.label is None],
    }


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_calibration(results, samples):
    """A detection is counted as real if most of its centreline lies within 10 px of the label."""
    rows = []
    for result, sample in zip(results, samples, strict=True):
        labelled = scoring.near(sample.read()[1] == CRACK, scoring.GRADING_TOLERANCE_PX)
        for crack in (*result.cracks, *result.candidates):
            x, y = np.concatenate(crack.branches).clip(0, np.array(result.size_px) - 1).astype(int).T
            rows.append((crack.confidence, labelled[y, x].mean() > 0.5))
    confidence, is_real = np.transpose(rows)
    print_header("Confidence, on `cracksight` and `bridges`", "Detections", "Mean confidence", "On a labelled crack")
    for low, high in pairwise((0, 0.2, 0.5, 0.9, 1)):
        chosen = (low < confidence) & (confidence <= high)
        print_row(f"{low} to {high}", chosen.sum(), f"{confidence[chosen].mean():.2f}", f"{is_real[chosen].mean():.0%}")


def print_scores(bundle, is_validation, sheets):
    plain, results, sets = bundle_model(bundle), [], labelled_sets(is_validation)

    def run_and_keep(name, rgb):
        logits, result = plain.run(name, rgb)
        results.append(replace(result, mask=None))
        return logits, result

    model = replace(plain, run=run_and_keep)
    titles = "Graded on a crack", "Pieces", "Long cracks graded", "Main cracks missed", "Candidates, median"
    print_header("Set", "Photos", "Centreline IoU", "Recall", "Precision", *titles)
    for name, samples in sets.items():
        evaluation = evaluate(model, samples)
        scores, counts = evaluation.scores()[REPORTED], evaluation.pooled_counts(REPORTED)
        found, false, missed = (counts[key] for key in scoring.CENTRELINE_COUNTS)
        print_row(
            f"`{name}`",
            len(evaluation.photos),
            f"{scores['centreline_iou']:.3f} | {found / (found + missed):.0%} | {found / (found + false):.0%}",
            f"{scores['graded_on_crack']:.0%} | {scores.get('pieces', 0):.1f}",
            f"{counts['long_cracks_graded']} of {counts['long_cracks']} | {counts['main_cracks_missed']}",
            f"{scores['candidates']:g}",
        )
        if sheets:
            write_image(sheets / f"{name}.png", grading_sheet(evaluation.grading_tiles))
    print()
    scenes = [*sets["cracksight"], *sets["bridges"]]
    print_calibration(results[: len(scenes)], scenes)
    print()
    print_header("Set", "Photos", "With a graded crack", "With a crack or a candidate")
    for title, samples in unlabelled_sets(is_validation).items():
        found = [plain.run(sample.name, sample.read()[0])[1] for sample in samples]
        shares = np.mean([(bool(each.cracks), bool(each.cracks or each.candidates)) for each in found], axis=0)
        print_row(title, len(samples), *(f"{share:.1%}" for share in shares))


def wide_renders():
    """Real sets have no crack of 30 to 150 px."""
    for width_px in (30, 45, 70, 100, 150):
        rng, shape = np.random.default_rng(width_px), (7 * width_px, 11 * width_px)
        crack = wandering_crack(rng, (-20, shape[0] / 2), 0, 1.5 * shape[1], width_px, grain_mm=1, wander=0.7)
        view = render(Scene(concrete(rng, (400, 400)), 1.0, (crack,)), Camera.facing(shape, 1.0))
        yield view.rgb, view.mask.view(np.uint8)


def print_ablation(folder):
    """Each stage is switched off in turn, on the validation photos. The classifier is not fitted again."""
    spec, labelled = Bundle(folder).spec, labelled_sets(True)
    stages = {
        "Nothing": {},
        "Half-size logits": {"half_weight": 0},
        "Quarter-size logits": {"quarter_weight": 0},
        "Test-time augmentation": {"tta_share": 0},
        "Linking": {"linking": None},
        "Smoothing": {"smoothing_px": 0},
    }
    variants = {title: {"deciding": spec.deciding.model_copy(update=change)} for title, change in stages.items()}
    variants["Check of wide, unsure cracks"] = {"judge": spec.judge.model_copy(update={"sure_from": None})}
    variants["Candidate classifier"] = {"judge": None}
    labelled["close-ups"] = [sample for name in ("deepcrack", "uav75", "cfd") for sample in labelled.pop(name)]
    photos = {name: [sample.read() for sample in samples] for name, samples in labelled.items()}
    photos["wide renders"] = list(wide_renders())
    streets = [scene.read()[0] for scene in list(unlabelled_sets(True).values())[-1]]
    titles = "Scenes graded on a crack", "Pieces", "`streets` flagged", "CPU seconds on the scenes"
    print_header("Switched off", *(f"IoU, {name}" for name in photos), *titles)
    for title, change in variants.items():
        bundle, counts, seconds = Bundle(folder), {name: [] for name in photos}, 0
        bundle.spec = spec.model_copy(update=change)
        measurer = Measurer(bundle, find_scheme(None, None))
        for name, (rgb, label) in ((kind, photo) for kind in photos for photo in photos[kind]):
            start = time.process_time()
            result = measurer.measure(rgb, None)
            seconds += (time.process_time() - start) * (name in ("cracksight", "bridges"))
            counts[name].append(scoring.centreline_counts(result.mask, label) | reported_counts(result, label))
        scenes = scoring.pool(counts["cracksight"] + counts["bridges"])
        print_row(
            title,
            *(f"{scoring.centreline_iou(scoring.pool(each)):.3f}" for each in counts.values()),
            f"{scenes['graded_on_crack']} of {scenes['cracked_photos']}",
            f"{scoring.grading_scores(scenes)['pieces']:.1f}",
            f"{np.mean([bool(measurer.measure(rgb, None).cracks) for rgb in streets]):.0%}",
            f"{seconds:.1f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SHIPPED)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--sheets", type=Path, help="A folder for contact sheets of each photo's grading point.")
    parser.add_argument("--ablation", action="store_true", help="Switch each stage of the detector off in turn.")
    arguments = parser.parse_args()
    if arguments.ablation:
        print_ablation(arguments.model)
    else:
        print_scores(Bundle(arguments.model), arguments.validation, arguments.sheets)


if __name__ == "__main__":
    main()
