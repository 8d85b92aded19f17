"""Reads, checks and splits labelled photos: a user's folder in any label format, or a public set by name.

Start at `reading.read_labelled`, or at `reading.check_set` followed by `splits.split_checked`.

    sample, decoding        a photo with its label, and the label's values: SOUND, CRACK and IGNORED
    layout, pairing         what a folder's paths mean, and which label belongs to which photo
    formats/                a reader for each annotation tool's files
    checks, alignment       faults that would spoil a run, such as inverted or misplaced labels
    duplicates              copies and overlapping views
    splits/                 training, validation and test splits
    report, cache           the check's messages and contact sheet, and its stored results
    public_sets, fetching   the sets that `--data` takes by name, and their download
    tightening              narrows thick public labels for training
    beams, width_profiles   data with measured widths
"""
