"""`crackgauge reproduce`: runs every experiment of the three papers that `docs/reproducing.md` lists.

Each experiment is a named step. Finished steps are cached, and a step that fails does not stop the others.
"""

import math
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from crackgauge.datamodules.labelled_sets import MERGED, RENDERED, LabelledSet, sets_to_merge
from crackgauge.errors import CrackgaugeError, SettingsError, TrainingError
from crackgauge.experiments.papers import yolo
from crackgauge.experiments.papers.beam_widths import (
    PROFILES,
    BeamWidths,
    describe_beams,
    require_beams,
    sweep_real_profiles,
)
from crackgauge.experiments.papers.probability_maps import log_example_maps, log_missed_cracks
from crackgauge.experiments.papers.report.published import (
    CLASSIFIERS,
    OUT_OF_FOLD_MODELS,
    PAPER1_MODELS,
    PAPER2_MODELS,
    REGRESSORS,
)
from crackgauge.experiments.papers.report.results import FAILED, NOT_RUN, STEP_TAG
from crackgauge.experiments.settings import RunSettings, resolve
from crackgauge.experiments.tracking import open_tracker
from crackgauge.experiments.training import hardware
from crackgauge.experiments.training.classifiers import train_classifier
from crackgauge.experiments.training.data import LoadedSets
from crackgauge.experiments.training.steps import train_segmenter
from crackgauge.labels.public_sets import PUBLIC_SETS, data_root
from crackgauge.progress import console
from crackgauge.storage import fingerprint
from crackgauge.workspace import Workspace

# Each step, by its name, returns the key of its MLflow run or the reason why it was not run.
Steps = dict[str, Callable[[], str]]
_DURATIONS = {
    "smoke": "a few minutes",
    "cpu": "about half an hour for each seed on two cores with bf16 instructions, and longer without",
    "paper": "several days on one V100, going by operation counts; months without a GPU",
}
_STEPS_VERSION = 2  # raise it when steps are renamed or their presets change, so that a new report starts
_PAPER_SEEDS = 3
_OUT_OF_FOLD = "fourth_channel.folds=2"
_SET_BY_EACH_STEP = ("model", "channels", "preset")


def _not_run(reason: str) -> str:
    return f"{NOT_RUN}: {reason}"


def _choose(steps: Steps, only: Sequence[str]) -> Steps:
    parts = [part.casefold() for part in only]
    for part in parts:
        if not any(part in name for name in steps):
            raise SettingsError(
                f"No step's name contains {part}. Names look like paper1/unet-slim/rf/0 and paper2/enet/4ch/0."
            )
    return {name: work for name, work in steps.items() if not parts or any(part in name for part in parts)}


class _BeamSteps:
    """The reproduction steps for one segmenter of Rao et al. (2022). Whichever step runs first trains the segmenter."""

    def __init__(self, settings: RunSettings, sets: LoadedSets) -> None:
        self._settings, self._sets, self._was_tried = settings, sets, False

    @cached_property
    def _widths(self) -> BeamWidths:
        if self._was_tried:  # otherwise each later step would repeat the failed training
            raise TrainingError(f"This step needs {self._settings.model}, which has failed.")
        self._was_tried = True
        data, workspace = self._sets.load(self._settings), self._sets.workspace
        require_beams(data)
        return BeamWidths(self._settings, data, train_segmenter(self._settings, data, workspace), workspace)

    def _regressor(self, name: str) -> str:
        return self._widths.regressor(name).key

    def _bundle(self) -> str:
        if reason := self._widths.trained.no_bundle_reason:
            return _not_run(reason)
        self._widths.bundle_best([self._widths.regressor(name) for name in REGRESSORS])
        return self._widths.trained.key

    def steps(self) -> Steps:
        steps: Steps = {"segmenter": lambda: self._widths.trained.key, "lengths": lambda: self._widths.lengths()}
        steps |= {name: partial(self._regressor, name) for name in REGRESSORS}
        steps["bundle"] = self._bundle
        return {f"paper1/{self._settings.model}/{name}/{self._settings.seed}": work for name, work in steps.items()}


class Reproduction:
    """The experiments (steps) of the three papers in `docs/reproducing.md`, at one budget, data set and settings.

    Args:
        out: The folder for runs and the report.
        budget: The size of the runs: "smoke", "cpu" or "paper". None chooses by whether there is a GPU.
        beams: A folder of beam frames with measured widths, for paper 1 (Rao et al.). None takes synthetic beams.
        seeds: The number of seeds for each network. None means 3 at the "paper" budget, and otherwise 1.
        config: A YAML file of settings for every step.
        assignments: `KEY=VALUE` settings for every step, as `--set` gives them.
        flags: Settings from the command's own options.
    """

    def __init__(
        self,
        out: Path,
        budget: str | None,
        beams: Path | None,
        seeds: int | None,
        config: Path | None,
        assignments: Sequence[str],
        flags: Mapping[str, Any],
    ) -> None:
        for key in (assignment.partition("=")[0].strip() for assignment in assignments):
            if key in _SET_BY_EACH_STEP:
                raise SettingsError(f"Each step has its own {key}, so --set cannot give it. --only chooses among them.")
        self.workspace = Workspace(out)
        self._sets = LoadedSets(self.workspace)
        self._config, self._assignments, self._flags = config, assignments, flags
        self._is_budget_default = budget is None
        first = resolve(config, assignments, **flags, model="enet", budget=budget)
        self.budget: str = first.budget
        self.seeds = range(first.seed, first.seed + (seeds or (_PAPER_SEEDS if self.budget == "paper" else 1)))
        self._beams = str(beams or RENDERED)
        # Commands with the same key add to one report. Seeds and steps are not part of it; data and settings are.
        present = [name for name, public_set in PUBLIC_SETS.items() if public_set.path.exists()]
        identity = first.model_dump(exclude={"devices", "nodes", "workers"}), self._beams, present, _STEPS_VERSION
        self.key = f"reproduction-{fingerprint(identity)}"

    def _settings(self, *assignments: str, **chosen: Any) -> RunSettings:
        """Return one step's settings, with only as many devices as divide its batch size, so that the size is kept."""
        settings = resolve(
            self._config, [*self._assignments, *assignments], **self._flags, **chosen, budget=self.budget
        )
        counts = product(range(1, settings.nodes + 1), range(1, settings.devices + 1))
        nodes, devices = max((count for count in counts if settings.can_share_among(math.prod(count))), key=math.prod)
        return settings.model_copy(update={"nodes": nodes, "devices": devices})

    def _with_data(self, work: Callable[[RunSettings, LabelledSet, Workspace], str], settings: RunSettings) -> str:
        return work(settings, self._sets.load(settings), self.workspace)

    def _segmenter(self, settings: RunSettings) -> str:
        return train_segmenter(settings, self._sets.load(settings), self.workspace).key

    def _classifier(self, name: str, settings: RunSettings) -> str:
        return train_classifier(name, settings, self._sets.load(settings), self.workspace).name

    def _profiles(self, regressor: str, settings: RunSettings) -> str:
        if not (data_root() / PROFILES).exists():
            return _not_run(f"the set {PROFILES} is not under CRACKGAUGE_DATA")
        return sweep_real_profiles(regressor, settings, self.workspace)

    def _yolo(self, settings: RunSettings) -> str:
        if not yolo.is_available():
            return _not_run("the yolo extra is not installed")
        return self._with_data(yolo.run_yolo, settings)

    def _paper1(self) -> Steps:
        settings = partial(self._settings, preset="paper1", data=self._beams)
        unet = settings(model="unet-slim")
        steps: Steps = {"paper1/data": lambda: describe_beams(self._sets.load(unet), self.workspace)}
        for seed, model in product(self.seeds, PAPER1_MODELS):
            steps |= _BeamSteps(settings(f"seed={seed}", model=model), self._sets).steps()
        return steps | {f"profiles/{name}": partial(self._profiles, name, unet) for name in REGRESSORS}

    def _paper2(self) -> Steps:
        data = "deepcrack" if PUBLIC_SETS["deepcrack"].path.exists() else RENDERED
        settings = partial(self._settings, preset="paper2", data=data)
        enet = settings(model="enet", channels=4)
        steps: Steps = {"paper2/ensemble": partial(self._with_data, log_example_maps, enet)}
        for seed in self.seeds:
            seeded = partial(settings, f"seed={seed}")  # an assignment overrides the user's `--set seed`
            for name in CLASSIFIERS:
                own = seeded(model="enet", channels=4)
                steps[f"paper2/classifiers/{name}/{seed}"] = partial(self._classifier, name, own)
            for model, channels in product(PAPER2_MODELS, (3, 4)):
                own = seeded(model=model, channels=channels)
                steps[f"paper2/{model}/{channels}ch/{seed}"] = partial(self._segmenter, own)
            for model in OUT_OF_FOLD_MODELS:
                own = seeded(_OUT_OF_FOLD, model=model, channels=4)
                steps[f"paper2/{model}/out-of-fold/{seed}"] = partial(self._segmenter, own)
            for name, folds in {"in-fold": (), "out-of-fold": (_OUT_OF_FOLD,)}.items():
                own = seeded(*folds, model="enet", channels=4)
                steps[f"paper2/maps/{name}/{seed}"] = partial(self._with_data, log_missed_cracks, own)
        return steps | {"paper2/yolo": partial(self._yolo, enet)}

    def _paper3(self) -> Steps:
        settings = partial(self._settings, model="unet", preset="paper3", data=MERGED if sets_to_merge() else RENDERED)
        return {f"paper3/unet/{seed}": partial(self._segmenter, settings(f"seed={seed}")) for seed in self.seeds}

    def run(self, only: Sequence[str] = ()) -> list[str]:
        """Run every step, or those whose names contain one of `only`, and return the names of those that failed.

        One MLflow run gets a tag with each step's outcome, from which the report finds the results.
        """
        steps = _choose(self._paper1() | self._paper2() | self._paper3(), only)
        hardware.check_card()
        why = f", since there is {'a' if hardware.has_gpu() else 'no'} GPU" if self._is_budget_default else ""
        console.print(
            f"Budget: {self.budget}{why}. The whole takes {_DURATIONS[self.budget]}; finished steps are not done again."
        )
        tracker, failed = open_tracker(self.workspace.folder), []
        with tracker.run(f"reproduction ({self.budget})", self.key, "reproduction", {"budget": self.budget}) as run:
            for number, (name, work) in enumerate(steps.items(), 1):
                console.rule(f"{number}/{len(steps)} {name}")
                try:
                    outcome = work()
                except Exception as error:
                    is_explained = isinstance(error, CrackgaugeError | OSError)
                    console.print(str(error) if is_explained else traceback.format_exc())
                    failed.append(name)
                    outcome = f"{FAILED} ({type(error).__name__})"
                tracker.client.set_tag(run.run_id, f"{STEP_TAG}{name}", outcome)
        if failed:
            tracker.client.set_terminated(run.run_id, "FAILED")
        return failed
