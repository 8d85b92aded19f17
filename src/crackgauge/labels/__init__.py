"""Labelled photos: a user's folder, or a public set by name. Start at `reading.check_set`, then `splitting`.

What all parts share
    sample          one photo with its label, read when it is needed
    decoding        a label's values (SOUND, CRACK, IGNORED), and decoders for labels of a known kind
    settings        the user's `labels.*` and `split.*`
    findings        the errors, warnings and notes that the steps gather
    cache           what is slow to find out, kept by content

Reading a folder, in the order in which `reading` takes the steps
    listing         which files are photos, masks or something else
    path_names      what a path tells: its split, its subfolders, the photo that it was cut from
    formats/        label files of any tool, as one entry for each photo
    pairing         which photo each entry belongs to
    orientation     lands a label on a photo that EXIF turns
    checking        decodes everything once, and finds what would spoil a run
    contact_sheet   the picture that `crackgauge data check` draws

SplitSettings it, in the order in which `splitting` takes the steps
    split_given     the splits and groups that the user gave, by names or in a table
    split_names     which names, such as `crack_test`, mean a split beside their fellows
    identity        knows near-duplicates
    split_groups    which photos must stay together
    split_lots      deals those groups to the splits
    split_memory    where earlier runs put each photo

Sets whose layout is known
    known_folder    pairs such a folder's files, without the check
    public_sets     those that `--data` takes by name; `upstreams` says where `fetching` gets them
    tightening      cuts their thick labels down to the crack
    beams           paper 1's frames with their table of widths
    width_profiles  brightness profiles with measured widths
"""
