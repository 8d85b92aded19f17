"""The `crackgauge evaluate` command."""

import re
from pathlib import Path
from typing import Annotated

import typer

from crackgauge.cli.label_options import (
    AllowMisfits,
    CrackClass,
    IgnoreClass,
    LabelFormat,
    LinePx,
    SkipUnlabelled,
    labelling_from,
)
from crackgauge.cli.training_options import importing_train_extra


def evaluate(
    data: Annotated[str, typer.Option(help="A labelled folder, or a public set's name.")],
    model: Annotated[str, typer.Argument(help="A bundle's folder, a run's .ckpt file, or shipped.")] = "shipped",
    out: Annotated[Path, typer.Option(help="Gets a folder under evaluations/ for each model and set.")] = Path("runs"),
    split: Annotated[
        str | None, typer.Option(help="train, val, test or all. Default: the set's own test split, or else all.")
    ] = None,
    worst: Annotated[int, typer.Option(min=0, max=100, help="How many of the worst photos the page shows.")] = 12,
    crack: CrackClass = None,
    ignore: IgnoreClass = None,
    line_px: LinePx = None,
    label_format: LabelFormat = None,
    skip_unlabelled: SkipUnlabelled = False,
    allow_misfits: AllowMisfits = False,
) -> None:
    """Score a trained model on labelled photos, and show those it does worst on.

    The model is an exported model bundle, a training checkpoint, or the model that ships with crackgauge.
    """
    from rich.console import Console
    from rich.table import Column, Table

    from crackgauge.experiments.evaluation import scores
    from crackgauge.experiments.evaluation.page import score_table, write_evaluation
    from crackgauge.experiments.evaluation.sets import read_photos
    from crackgauge.experiments.export.bundles import open_bundle
    from crackgauge.labels.sample import content_fingerprint
    from crackgauge.storage import fingerprint

    if Path(model).suffix.lower() == ".ckpt" and Path(model).is_file():
        with importing_train_extra():
            from crackgauge.experiments.evaluation.checkpoint_model import checkpoint_model

        scored = checkpoint_model(Path(model))
    else:
        scored = scores.bundle_model(open_bundle(model))
    labelling = labelling_from(crack, ignore, line_px, label_format, skip_unlabelled, allow_misfits)
    photos = read_photos(data, labelling, out / "cache", split)
    split, samples, whole_set = photos.split, photos.samples, photos.whole_set
    result, data_name = scores.evaluate(scored, samples, worst, whole_set, out / "cache"), Path(data).resolve().name

    header, *rows = score_table(result)
    table = Table(header[0], *(Column(title, justify="right") for title in header[1:]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    seen = f"{result.left_out} left out as seen in training" if scored.seen_hashes else "it records no training photos"
    print(f"{scored.name} on {len(result.photos)} photo(s) of {data_name} (split: {split}); {seen}")
    Console().print(table)
    title = re.sub(r"[^\w.-]", "_", f"{scored.name.split()[0][:40]}-on-{data_name[:40]}")
    folder = out / "evaluations" / f"{title}-{fingerprint(scored.name, content_fingerprint(samples))[:8]}"
    print(f"Page: {write_evaluation(folder, result, data_name, split)}")
