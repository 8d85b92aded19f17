"""Says in words what became of a crack, for the comparison's page and for the command line."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from crackgauge.change.notes import NOTE_WORDS
from crackgauge.change.results import CHANGES, Comparison, CrackChange, History, HistoryEntry, Rate, UnpairedPhoto
from crackgauge.outputs.wording import counted, length_text, width_text

NO_RATE_WORDS = {
    "too_few_visits": "it takes three dated visits",
    "dates_contradict": "the dates contradict the visits' order",
    "too_short": "within a year and without temperatures, the seasons could explain the trend",
    "no_trend": "no steady trend beyond the uncertainty",
    "temperature": "temperature could explain the trend",
}
EVIDENCE_WORDS = {"texture": "from the texture", "dark_line": "from the dark line"}
_PRINTED_CRACKS, _NAMED_PLACES, _LONGEST_NAME = 5, 2, 32
# For each note of growth: its figure, its words with that figure, and its words where the whole crack's shows none.
_GROWTHS = {
    "wider": ("width_change", "wider by {}", "wider"),
    "wider_locally": ("local_width_change", "wider by {} along a stretch", "wider along a stretch"),
    "longer": ("length_change", "longer by {}", "a stretch is new"),
}


def change_words(change: str) -> str:
    """Return a class such as "not_covered" in words."""
    return change.replace("_", " ")


def note_text(notes: Sequence[str]) -> str:
    """Return a change's notes in words."""
    return "; ".join(NOTE_WORDS[note] for note in notes)


def plus_minus(value: float, uncertainty: float, unit: str, signed: bool = False) -> str:
    """Format a change and its uncertainty, with enough decimals to show which of the two is the larger."""
    decimals = 0 if uncertainty >= 3 else 1 if uncertainty >= 0.3 else 2 if uncertainty >= 0.01 else 3
    while decimals < 4 and abs(value) > uncertainty and round(abs(value), decimals) <= round(uncertainty, decimals):
        decimals += 1
    number = f"{value:{'+' * signed}z.{decimals}f}".replace("-", "\u2212")
    return f"{number}\u00a0±\u00a0{uncertainty:.{decimals}f}\u00a0{unit}"


def change_text(of: Any, name: str, unit: str, signed: bool = False) -> str:
    """Return a change such as "opening" of a history's entry or of a crack's change, or "" if it has none."""
    value, uncertainty = getattr(of, f"{name}_{unit}", None), getattr(of, f"{name}_uncertainty_{unit}", None)
    return "" if value is None or uncertainty is None else plus_minus(value, uncertainty, unit, signed)


def is_sure(of: Any, name: str, unit: str) -> bool:
    """Tell whether a change such as "opening" exceeds its uncertainty, in either direction."""
    value = getattr(of, f"{name}_{unit}", None)
    return value is not None and abs(value) > getattr(of, f"{name}_uncertainty_{unit}")


def growth_text(change: CrackChange) -> str:
    """Return what has grown and by how much, such as "wider by 0.14 ± 0.04 mm". It says nothing of what has not."""
    unit, words = "px" if change.length_mm is None else "mm", []
    for note, (name, phrase, without_figure) in _GROWTHS.items():
        if note in change.notes:
            has_risen = is_sure(change, name, unit) and getattr(change, f"{name}_{unit}") > 0
            words.append(phrase.format(change_text(change, name, unit)) if has_risen else without_figure)
    return " and ".join(words)


def remark_text(change: CrackChange) -> str:
    """Return those of a change's notes that `growth_text` leaves out, in words."""
    return note_text([note for note in change.notes if note not in _GROWTHS])


def visit_text(comparison: Comparison, number: int | None) -> str:
    """Return a visit's date, or its number in words if it has no date of its own."""
    day = comparison.visits[(number or 1) - 1].date
    return day if day and sum(visit.date == day for visit in comparison.visits) == 1 else f"visit {number}"


def findings(history: History, latest: Mapping[str | None, CrackChange], comparison: Comparison) -> str:
    """Return the reasons that a crack or a measuring point needs attention. `latest` is from `latest_changes`."""
    unit, last = history.unit, history.entries[-1]
    phrases: list[str] = []
    since_last = f"since {visit_text(comparison, last.compared_with)}"
    told: Sequence[str] = ()  # the growth that needs no second mention
    if "growing" in history.attention and not history.is_point:
        change = latest[history.name]
        phrases += filter(None, [f"{growth_text(change) or 'grown'} {since_last}", remark_text(change)])
        told = change.notes if last.since == last.compared_with else ()
    if "new" in history.attention:
        was_gone = any(entry.change == "gone" for entry in history.entries)
        phrases.append(f"{'back' if was_gone else 'new'} {since_last}")
    for name, word in ("opening", "wider"), ("length_change", "longer"):
        if (entry := history.latest(name)) and history.has_risen(name) and word not in told:
            first = visit_text(comparison, entry.since or history.entries[0].visit)
            phrases.append(f"{change_text(entry, name, unit)} {word} than at {first}")
    if "growing" in history.attention and not phrases:
        phrases.append(f"wider {since_last}")
    if "new_since_first" in history.attention:
        appeared = next(entry for entry in history.entries if entry.change == "new")
        phrases.append(f"first seen at {visit_text(comparison, appeared.visit)}")
    if history.limit_mm is not None:
        phrases.append(f"past the limit of {history.limit_mm:.3g}\u00a0mm{_limit_source(history)}")
    if history.change == "not_covered":
        phrases.append("not compared at the last visit")
    elif history.attention == ("past_limit",) and not last.references:
        phrases.append("the model does not find it at the last visit")
    return "; ".join(phrases)


def _limit_source(history: History) -> str:
    """Return where it is said that a crack is past its limit, if the width of its history does not show that."""
    followed, graded = history.latest("width"), [entry for entry in history.entries if entry.grade]
    if followed and (followed.width_mm or 0) >= (history.limit_mm or 0):
        return ""
    if not graded:
        return " by the hand gauge"
    width_mm = graded[-1].reported_width_mm
    at_width = f"{width_text(width_mm, history.limits_mm)}\u00a0mm, " if width_mm else ""
    return f" in its report ({at_width}{graded[-1].grade})"


def figure_text(history: History, name: str) -> str:
    """Return the latest "width" or "length" of a history, or "" if it has none."""
    if not (entry := history.latest(name)):
        return ""
    value = getattr(entry, f"{name}_{history.unit}")
    if name == "length":
        return length_text(value, history.unit)
    return f"{width_text(value, history.limits_mm)}\u00a0{history.unit}"


def rate_text(rate: Rate, unit: str) -> str:
    """Return a yearly rate, or "" if the visits support none."""
    return "" if rate.why_not else f"{change_text(rate, 'per_year', unit, signed=True)} a\u00a0year"


def short_name(file: str) -> str:
    """Return a photo's name, with the middle left out of a long one."""
    half = _LONGEST_NAME // 2
    return file if len(file) <= _LONGEST_NAME else f"{file[: half + 3]}…{file[4 - half :]}"


def reference_text(entry: HistoryEntry, comparison: Comparison) -> str:
    """Return the first few ids under which a visit's own report shows a crack: on its map, or else in its photos."""
    references = [each for each in entry.references if not each.candidate] or entry.references
    word, has_several = "candidate" if references[0].candidate else "no.", comparison.visits[entry.visit - 1].photos > 1
    if has_several and all(each.map_id for each in references):
        places = sorted({each.map_id or "" for each in references}, key=lambda map_id: (len(map_id), map_id))
    else:
        places = [
            f"{word}\u00a0{', '.join(str(each.id) for each in own)}" + f" in {short_name(file)}" * has_several
            for file, own in groupby(references, lambda each: each.file)
        ]
    return "; ".join(places[:_NAMED_PLACES]) + f" and {len(places) - _NAMED_PLACES} more" * (
        len(places) > _NAMED_PLACES
    )


def to_check(comparison: Comparison) -> list[CrackChange]:
    """Return the doubtful changes that a person should check, each once, those of graded cracks first."""
    found: dict[Any, CrackChange] = {}
    for change in comparison.cracks + comparison.candidates:
        if change.is_to_check:
            found.setdefault(change.name or id(change), change)
    sure = {history.name for history in comparison.register if history.change in ("grown", "new")}
    doubtful = (change for change in found.values() if change.name not in sure)
    return sorted(doubtful, key=lambda change: (change.candidate, -(change.length_px or 0)))


def headline(comparison: Comparison) -> str:
    """Sum up a comparison in a sentence, with another for what a person should check. Each crack counts once."""
    classes = Counter(history.change for history in comparison.register)
    counts = ", ".join(f"{classes[change]} {change_words(change)}" for change in CHANGES if classes[change])
    counts = counts or f"no {'graded ' * bool(comparison.candidates)}cracks at any visit"
    doubtful = Counter("candidate" if change.candidate else "crack" for change in to_check(comparison))
    listed = " and ".join(counted(count, noun) for noun, count in doubtful.items())
    start = f"{counted(len(comparison.pairs), 'pair')} of photos"
    if len(comparison.visits) > 2:
        start = f"{len(comparison.visits)} visits, {start}. At the last visit"
    return f"{start}: {counts}." + f" To check: {listed} that may have changed." * bool(listed)


def latest_changes(comparison: Comparison) -> dict[str | None, CrackChange]:
    """Return each named crack's most urgent change at the last visit."""
    return {change.name: change for change in (comparison.cracks + comparison.candidates)[::-1]}


def summary_lines(comparison: Comparison) -> Sequence[str]:
    """Return the headline, and a line for each of the first cracks and measuring points that need attention."""
    latest = latest_changes(comparison)
    urgent = [history for history in comparison.register + comparison.points if history.attention]
    lines = [f"  {history.name}: {findings(history, latest, comparison)}" for history in urgent[:_PRINTED_CRACKS]]
    if len(urgent) > _PRINTED_CRACKS:
        lines.append(f"  and {len(urgent) - _PRINTED_CRACKS} more that need attention")
    return [line.replace("\u00a0", " ") for line in (headline(comparison), *lines)]


def unpaired_text(photo: UnpairedPhoto, visits: int) -> str:
    """Return a sentence that says why a photo is not compared."""
    role = photo.visit.upper() if visits == 2 else f"visit {photo.visit_number}"
    return f"{photo.file} of {role} is not compared. {photo.reason}"
