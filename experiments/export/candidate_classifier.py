"""Fits the candidate classifier, which gives each of the network's candidates a confidence as a whole."""

from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np

from crackgauge import scoring, synthetic
from crackgauge.datamodules.shipped.layers import crack_layer
from crackgauge.datamodules.shipped.mix import with_rendered_crack
from crackgauge.datamodules.shipped.sets import SCENE_SETS, cracked_walls, of_sets
from crackgauge.detection.bundle import Bundle
from crackgauge.detection.candidates import Candidates, Features, classify
from crackgauge.detection.postprocess import postprocess
from crackgauge.detection.spec import CandidateClassifier
from crackgauge.detection.tiles import resize
from crackgauge.labels.decoding import CRACK, IGNORED
from crackgauge.labels.sample import Sample, subset
from crackgauge.labels.splits import Splits
from crackgauge.progress import track
from crackgauge.synthetic.camera import to_bytes, to_linear, to_srgb
from crackgauge.synthetic.lookalikes import field_clutter, split
from crackgauge.synthetic.noise import log_uniform
from crackgauge.synthetic.random_scenes import WidthMix, plain_crack, random_crack

Photo = tuple[np.ndarray, np.ndarray]  # pixels and label
Example = tuple[Features, np.ndarray]  # of one photo's candidates, with whether each is a crack
_REAL_PATCHES = {"sdnet-decks": 250, "crack-seg": 120, "ccic-cracked": 100, "sdnet-walls": 1700, "ccic": 200}
_RENDERED_WALLS, _CRACKED_SCENES, _VIEW_PX = 300, 250, 700
_WIDTHS_PX: WidthMix = ((0.45, 0.3, 1.0), (0.25, 1.0, 5.0), (0.3, 5.0, 110.0))
_PLAIN_SHARE, _SPLIT_SHARE, _MAP_CRACKING_SHARE = 0.3, 0.15, 0.12
_FULL_WEIGHT_PX = 300
_MEMBERS = 8
_LISTED_SHARE, _SURE_FROM = 0.5, 0.8  # chosen on the validation scenes
# When a network is fine-tuned, its classifier's odds are divided by each of these in turn, and then it is dropped.
_EASINGS = (3, 10)
_TRIAL_PHOTOS = 12
_GAIN_PER_STEP = 0.02  # of centreline IoU; a few photos of cracks say little about false alarms


def _zoomed(rgb: np.ndarray, label: np.ndarray, zoom: float) -> Photo:
    """Show the photo as a closer camera would: the network errs most on clutter larger than any that it trained on."""
    rgb = cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    return rgb, cv2.resize(label, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST)


def _rendered_wall(rng: np.random.Generator, sound: Sequence[Sample]) -> Photo:
    """Render a cluttered wall, most often with a crack. Real patches are too small to show long or wide ones."""
    zoom = rng.choice([1, 1, 1.6, 2.4])
    side = int(_VIEW_PX / zoom**0.7)
    shape, size, cracks = (side, side), np.full(2, float(side)), []
    if rng.random() < _PLAIN_SHARE:  # being straight or stubby speaks against a candidate, but must not condemn it
        is_stubby = rng.random() < 0.4
        width = log_uniform(rng, 14 if is_stubby else 1, 90) / zoom
        length, wander = (
            (width * rng.uniform(6, 14), rng.uniform(0.4, 1)) if is_stubby else (2 * side, rng.uniform(0.1, 0.5))
        )
        cracks = [plain_crack(rng, size, width, length, wander)]
    elif rng.random() < _SPLIT_SHARE:
        cracks = [split(rng, size, log_uniform(rng, 7, 70) / zoom)]
    elif rng.random() < _MAP_CRACKING_SHARE:
        widths = ((1.0, 0.4, log_uniform(rng, 1, 9)),)
        cracks = [part for _ in range(rng.integers(4, 16)) for part in random_crack(rng, size, 1.0, widths)]
    elif rng.random() < 0.6:
        cracks = random_crack(rng, size, 1.0, _WIDTHS_PX)
    photo = resize(sound[int(rng.integers(len(sound)))].read()[0], (side // 2, side // 2))
    albedo = synthetic.photo_albedo(photo) if rng.random() < 0.5 else synthetic.concrete(rng, shape)
    clutter = field_clutter(rng, size, log_uniform(rng, 0.8, 2.5), int(rng.integers(3, 9)))
    camera = synthetic.Camera.facing(shape, 1.0, synthetic.Optics.random(rng))
    view = synthetic.render(synthetic.Scene(albedo, 1.0, tuple(cracks), clutter), camera)
    return _zoomed(view.rgb, view.mask.view(np.uint8), zoom)


def _cracked_scene(rng: np.random.Generator, scenes: Sequence[Sample]) -> Photo:
    """Lay a rendered crack on part of a real scene."""
    rgb, label = _zoomed(*scenes[int(rng.integers(len(scenes)))].read(), rng.uniform(1.3, 2.6))
    top, left = rng.integers(np.array(label.shape) - _VIEW_PX)
    window = np.s_[top : top + _VIEW_PX, left : left + _VIEW_PX]
    layer = crack_layer(int(rng.integers(2**31)), 0, _VIEW_PX)
    light, label = with_rendered_crack((to_linear(rgb[window]), label[window]), layer, on_walls_only=True)
    return to_bytes(to_srgb(light)), label


def _training_photos(train: Sequence[Sample], seed: int) -> Iterator[Photo]:
    rng = np.random.default_rng(seed)
    patches = [patch for name, count in _REAL_PATCHES.items() for patch in subset(of_sets(train, name), count, seed)]
    for patch in track([*patches, *cracked_walls(train)], "Candidates in patches"):
        yield _zoomed(*patch.read(), 1 if rng.random() < 0.75 else rng.uniform(1.3, 2.2))
    scenes = of_sets(train, *SCENE_SETS)
    for scene in track(scenes, "Candidates in scenes"):
        yield _zoomed(*scene.read(), log_uniform(rng, 0.9, 2.2))
    sound_scenes = [scene for scene in scenes if scene.label is None]
    yield from (
        _cracked_scene(rng, sound_scenes) for _ in track(range(_CRACKED_SCENES), "Candidates in cracked scenes")
    )
    sound = of_sets(train, "sdnet-walls", "ccic")
    yield from (_rendered_wall(rng, sound) for _ in track(range(_RENDERED_WALLS), "Candidates in rendered walls"))


def _examples(bundle: Bundle, photos: Iterable[Photo]) -> Iterator[Example]:
    """Describe the candidates whose truth is known, for each photo that has any."""
    for rgb, label in photos:
        prediction = bundle.predict(rgb)
        found = Candidates.above(prediction.logits, bundle.spec.threshold)
        if not len(found):
            continue
        pixels = found.rows, found.columns
        on_crack = found.mean(scoring.near(label == CRACK, 3)[pixels])
        is_crack = on_crack > 0.5
        is_known = is_crack | (on_crack + found.mean(label[pixels] == IGNORED) <= 0.3)
        if (is_used := is_known & (found.axes_px[0] >= bundle.spec.deciding.min_length_px)).any():
            features = found.features(rgb, prediction.logits, prediction.reduced)
            yield {name: values[is_used] for name, values in features.items()}, is_crack[is_used]


def fit_classifier(bundle: Bundle, splits: Splits, false_alarms: float, seed: int) -> CandidateClassifier:
    """Fit a candidate classifier to what a bundle's network finds in the shipped model's data and in renders.

    Args:
        bundle: The network, with its inference settings.
        splits: The shipped model's splits. It learns from `train`, and takes its threshold from `val`.
        false_alarms: The share of the crack-free validation patches in which it may grade a crack.
        seed: Of the renders and the perceptrons.
    """
    from sklearn.neural_network import MLPClassifier  # slow to import

    described, truths = zip(*_examples(bundle, _training_photos(splits.train, seed)), strict=True)
    columns = {name: np.concatenate([features[name] for features in described]) for name in described[0]}
    inputs, is_crack = np.stack(list(columns.values()), axis=1), np.concatenate(truths)
    weights = np.sqrt(np.minimum(np.exp(columns["length"]), _FULL_WEIGHT_PX))
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    # One small perceptron errs at random away from its examples. Their mean is itself a perceptron, only wider.
    members = [
        MLPClassifier((6,), "tanh", solver="lbfgs", alpha=20, tol=1e-3, max_iter=2000, random_state=seed + member).fit(
            (inputs - mean) / spread, is_crack, sample_weight=weights / weights.mean()
        )
        for member in range(_MEMBERS)
    ]
    hidden = np.hstack([model.coefs_[0] for model in members]) / spread[:, None]
    classifier = CandidateClassifier(
        ranges=dict(zip(columns, np.quantile(inputs, (0.002, 0.998), axis=0).T.round(3).tolist(), strict=True)),
        hidden_weights=dict(zip(columns, hidden.round(5).tolist(), strict=True)),
        hidden_bias=(np.hstack([model.intercepts_[0] for model in members]) - mean @ hidden).round(5).tolist(),
        output_weights=(np.hstack([model.coefs_[1].ravel() for model in members]) / _MEMBERS).round(5).tolist(),
        output_bias=round(float(np.mean([model.intercepts_[1] for model in members])), 5),
        threshold=0.5,
    )
    sound = of_sets(splits.val, "sdnet-walls")
    alarms = [classify(classifier, features).max() for features, _ in _examples(bundle, map(Sample.read, sound))]
    threshold = float(np.clip(np.quantile(np.pad(alarms, (0, len(sound) - len(alarms))), 1 - false_alarms), 0.05, 0.9))
    tiers = {"listed_from": threshold * _LISTED_SHARE, "threshold": threshold, "sure_from": _SURE_FROM}
    return classifier.model_copy(update={name: round(value, 3) for name, value in tiers.items()})


def _eased(classifier: CandidateClassifier, factor: float) -> CandidateClassifier:
    thresholds = classifier.model_dump(include={"threshold", "listed_from", "sure_from"}, exclude_none=True)
    return classifier.model_copy(
        update={name: round(value / (value + factor * (1 - value)), 4) for name, value in thresholds.items()}
    )


def inherited_classifier(bundle: Bundle, classifier: CandidateClassifier, splits: Splits) -> CandidateClassifier | None:
    """Decide what becomes of a bundle's candidate classifier once its network has been fine-tuned.

    The classifier knows clutter that the user's photos do not show, so it stays, unless it rejects their kind of
    crack. Training photos make up the number where there are few to validate on, since it never learnt from them.

    Returns:
        The classifier as it was, or with lower thresholds, or None.
    """
    samples = [*subset(splits.val, _TRIAL_PHOTOS, 0), *subset(splits.train, _TRIAL_PHOTOS, 0)][:_TRIAL_PHOTOS]
    choices = [classifier, *(_eased(classifier, factor) for factor in _EASINGS), None]
    specs = [bundle.spec.model_copy(update={"judge": choice}) for choice in choices]
    counts = []
    for sample in track(samples, "Trying the candidate classifier"):
        rgb, label = sample.read()
        prediction = bundle.predict(rgb)
        counts.append(
            [scoring.centreline_counts(postprocess(rgb, prediction, spec).graded > 0, label) for spec in specs]
        )
    scores = [scoring.centreline_iou(scoring.pool(photos)) for photos in zip(*counts, strict=True)]
    return choices[max(range(len(choices)), key=lambda step: scores[step] - _GAIN_PER_STEP * step)]
