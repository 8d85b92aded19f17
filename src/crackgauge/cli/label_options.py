"""The options that every command which reads labels shares. For training they are the `labels.*` settings."""

from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from crackgauge.errors import SettingsError

if TYPE_CHECKING:
    from crackgauge.labels.settings import LabelSettings

Settings = TypeVar("Settings")

CrackClass = Annotated[
    list[str] | None,
    typer.Option("--crack-class", help="The class that is a crack: its name, or a mask's value or colour. Repeatable."),
]
IgnoreClass = Annotated[
    list[str] | None, typer.Option("--ignore-class", help="A class that is neither learnt nor scored. Repeatable.")
]
LinePx = Annotated[float | None, typer.Option("--line-px", help="How wide polylines are drawn. Default: 3.")]
LabelFormat = Annotated[
    str | None,
    typer.Option("--format", help="The labels to read, such as masks or coco, if the folder holds several."),
]
SkipUnlabelled = Annotated[
    bool, typer.Option("--skip-unlabelled", help="Leave out photos that have no label, instead of stopping.")
]
AllowMisfits = Annotated[
    bool, typer.Option("--allow-misfits", help="Accept labels that seem not to fit their photos, instead of stopping.")
]


def validated(model: type[Settings], **options: Any) -> Settings:
    """Build settings from the options that are not None, and raise a SettingsError if any is invalid."""
    from pydantic import ValidationError

    try:
        return model(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
        raise SettingsError("\n".join(faults)) from None


def labelling_from(
    crack: list[str] | None,
    ignore: list[str] | None,
    line_px: float | None,
    label_format: str | None,
    skip_unlabelled: bool = False,
    allow_misfits: bool = False,
) -> "LabelSettings":
    """Build the label settings from a command's options."""
    from crackgauge.labels.settings import LabelSettings

    return validated(
        LabelSettings,
        crack=crack,
        ignore=ignore,
        line_px=line_px,
        format=label_format,
        skip_unlabelled=skip_unlabelled,
        allow_misfits=allow_misfits,
    )
