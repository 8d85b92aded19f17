"""The `crackgauge data` commands, which check a labelled folder or fetch a public dataset, without the train extra."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crackgauge.cli.label_options import (
    AllowMisfits,
    CrackClass,
    IgnoreClass,
    LabelFormat,
    LinePx,
    SkipUnlabelled,
    labelling_from,
    validated,
)
from crackgauge.errors import DataError

if TYPE_CHECKING:
    from crackgauge.labels.reading import CheckedSet
    from crackgauge.labels.sample import Sample

data = typer.Typer(help="Check a labelled folder, or fetch a public set.", no_args_is_help=True)


def _print_splits(samples: "list[Sample]") -> None:
    print(f"{'Split':<6}{'Photos':>8}{'Cracked':>9}{'Megapixels':>12}{'Crack':>8}{'Ignored':>9}")
    for split in ("train", "val", "test", None):
        if own := [sample.checked for sample in samples if sample.split == split]:
            area_px, cracked = sum(facts.area_px for facts in own), sum(facts.crack_share > 0 for facts in own)
            crack = sum(facts.crack_share * facts.area_px for facts in own) / area_px
            ignored = sum(facts.ignored_px for facts in own) / area_px
            print(f"{split or '-':<6}{len(own):>8}{cracked:>9}{area_px / 1e6:>12.1f}{crack:>8.2%}{ignored:>9.2%}")


def _write_views(out: Path, checked: "CheckedSet", samples: "list[Sample]") -> None:
    from crackgauge.labels.cache import tag_as_cache
    from crackgauge.labels.report import contact_sheet
    from crackgauge.labels.splits.given import SKIP
    from crackgauge.outputs.spreadsheet import write_csv
    from crackgauge.photos.pixels import write_image

    folder = out / "checks" / checked.name
    tag_as_cache(folder)
    write_image(folder / "contact-sheet.png", contact_sheet(samples, out / "cache"))
    # Users may replace their own table with this one, so it keeps their groups and skipped photos.
    placed = [(sample.name, sample.split, 100 * sample.checked.crack_share) for sample in samples]
    skipped = [(name, SKIP, None) for name in checked.skipped]
    # The leading ./ stops a spreadsheet from taking a name for a formula.
    rows = ((f"./{name}", split, checked.groups.get(name), share) for name, split, share in (*placed, *skipped))
    write_csv(folder / "splits.csv", ("photo", "split", "group", "crack_percent"), rows)
    print(f"Contact sheet: {folder / 'contact-sheet.png'}\nEvery photo's split: {folder / 'splits.csv'}")


@data.command()
def check(
    folder: Annotated[str, typer.Argument(help="A labelled folder, or a public set's name.")],
    out: Annotated[Path, typer.Option(help="The --out of your training, which then need not check again.")] = Path(
        "runs"
    ),
    crack_class: CrackClass = None,
    ignore_class: IgnoreClass = None,
    line_px: LinePx = None,
    label_format: LabelFormat = None,
    skip_unlabelled: SkipUnlabelled = False,
    allow_misfits: AllowMisfits = False,
    split_table: Annotated[
        str | None, typer.Option(help="A table of photo, split and group. Default: the folder's splits.csv.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(help="What stays in one split: auto, subfolder, photo, none, or a table's column.")
    ] = None,
) -> None:
    """Check a folder of labelled photos before training, and draw a contact sheet.

    It finds unpaired files, labels that do not fit their photos, and leaks between the train, val and test splits.

    Exits with 2 if training would refuse the folder, with 1 if training would warn, and otherwise with 0.
    """
    from crackgauge.labels.beams import is_beam_test, read_beams
    from crackgauge.labels.public_sets import PUBLIC_SETS
    from crackgauge.labels.reading import check_set
    from crackgauge.labels.report import Findings
    from crackgauge.labels.settings import SplitSettings
    from crackgauge.labels.splits.drawing import SplitStore
    from crackgauge.labels.splits.splitting import split_checked

    labelling = labelling_from(crack_class, ignore_class, line_px, label_format, skip_unlabelled, allow_misfits)
    rule, findings = validated(SplitSettings, table=split_table, group_by=group_by), Findings(lists_all=True)
    checked = check_set(folder, labelling, rule, out / "cache", findings)
    samples = checked.samples
    try:
        if samples and not is_beam_test(folder):
            samples = split_checked(checked, rule, SplitStore(out / "splits", is_kept=False), findings)
        elif samples and not findings.errors:  # otherwise an unreadable frame would be reported twice
            beams = read_beams(Path(folder), samples)
            samples = [*(frame.sample for frame in beams.frames), *beams.patches]
    except DataError as error:
        findings.errors.append(str(error))
    if folder in PUBLIC_SETS and rule.is_plain:
        findings.notes.append(f"The splits below are drawn as for a folder. `--data {folder}` trains on fixed ones.")
    for kind, lines in (("", findings.notes), ("Warning: ", findings.warnings), ("Error: ", findings.errors)):
        print(*(f"{kind}{line}\n" for line in lines), sep="", end="")
    if samples:
        _print_splits(samples)
        _write_views(out, checked, samples)
    raise typer.Exit(2 if findings.errors else 1 if findings.warnings else 0)


@data.command()
def fetch(
    name: Annotated[str | None, typer.Argument(help="A public set. Without it, they are listed.")] = None,
    origin: Annotated[
        str | None, typer.Option("--from", help="Your own download, as a ZIP file or a folder, or a mirror's address.")
    ] = None,
) -> None:
    """Download a public dataset into $CRACKGAUGE_DATA, and verify each file's checksum."""
    from crackgauge.labels import fetching
    from crackgauge.labels.fetching import UPSTREAMS
    from crackgauge.storage import fingerprint

    if name is None:
        for upstream in UPSTREAMS.values():
            state = "here" if upstream.path.exists() else "by hand" if upstream.by_hand else "not here"
            print(f"{upstream.name:<16}{state:<10}{upstream.terms[0]}")
        return
    if name not in UPSTREAMS:
        raise DataError(f"There is no public set {name}. They are {', '.join(UPSTREAMS)}.")
    upstream, known = UPSTREAMS[name], fetching.known_files(name)
    print("Licence: {}\nMade by: {}".format(*upstream.terms), flush=True)
    if not known:
        raise DataError(
            f"{name} cannot be fetched, and has no checksums. Download {upstream.by_hand}, and put its photos in "
            f"{upstream.path / 'images'} and its masks in {upstream.path / 'masks'}."
        )
    if upstream.path.exists():
        try:
            fetching.verify(upstream.path, known)
        except DataError as error:
            raise DataError(f"{error} Move it away to fetch it again.") from None
    elif origin := origin or upstream.url:
        print(f"From: {origin}", flush=True)
        fetching.fetch(origin, upstream.path, known)
    else:
        raise DataError(
            f"{name} has to be downloaded by hand. Get {upstream.by_hand}, unpack it anywhere, and run "
            f"`crackgauge data fetch {name} --from FOLDER`, which checks its files and puts them in {upstream.path}."
        )
    print(
        f"Checksum: {fingerprint(sorted(known))}, over {len(known)} files that all match\nThe set is at {upstream.path}"
    )
