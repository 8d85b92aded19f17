"""The shipped model on real photos that it never trained on, as `crackgauge measure` reports them by default.

    CRACKGAUGE_DATA=... python benchmarks/shipped_accuracy.py [--model BUNDLE] [--validation] [--ablation] [--sheets DIR]

Choose settings with --validation. Without it, the photos that were set aside for the final score are used.
"""

import argparse
from pathlib import Path

import numpy as np

from crackgauge import scoring
from crackgauge.datamodules.shipped.sets import cracked_walls, of_sets
from crackgauge.detection.bundle import SHIPPED, Bundle
from crackgauge.experiments.evaluation.pictures import grading_sheet
from crackgauge.experiments.evaluation.scores import REPORTED, bundle_model, evaluate
from crackgauge.experiments.settings import PRESETS, resolve
from crackgauge.experiments.training.data import ship_splits
from crackgauge.labels.public_sets import PUBLIC_SETS
from crackgauge.photos.pixels import write_image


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


def print_scores(bundle, is_validation, sheets):
    model = bundle_model(bundle)
    titles = "Graded on a crack", "Pieces", "Long cracks graded", "Main cracks missed", "Candidates, median"
    print_header("Set", "Photos", "Centreline IoU", "Recall", "Precision", *titles)
    for name, samples in labelled_sets(is_validation).items():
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
    print_header("Set", "Photos", "With a graded crack", "With a crack or a candidate")
    for title, samples in unlabelled_sets(is_validation).items():
        results = [model.run(sample.read()[0])[1] for sample in samples]
        shares = np.mean([(bool(each.cracks), bool(each.cracks or each.candidates)) for each in results], axis=0)
        print_row(title, len(samples), *(f"{share:.1%}" for share in shares))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SHIPPED)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--sheets", type=Path, help="A folder for contact sheets of each photo's grading point.")
    arguments = parser.parse_args()
    print_scores(Bundle(arguments.model), arguments.validation, arguments.sheets)


if __name__ == "__main__":
    main()
