"""Any decoder of segmentation-models-pytorch on any encoder of its own or of timm, named as `decoder/encoder`."""

from difflib import get_close_matches
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from crackgauge.errors import SettingsError
from crackgauge.lightning_modules.networks.layers import from_crack_prior, on_any_size
from crackgauge.lightning_modules.networks.pretrained import from_imagenet

_TIMM = "tu-"  # what smp puts before the name of a timm encoder
_SMALLEST_SIDE_PX = {"pan": 128}  # it pools three times more below its encoder


def _parts(name: str) -> tuple[str, str]:
    """Split `decoder/encoder` into smp's names for the two. A name that both timm and smp have means timm's encoder."""
    import timm
    from segmentation_models_pytorch import MODEL_ARCHITECTURES_MAPPING as DECODERS
    from segmentation_models_pytorch.encoders import get_encoder_names

    decoder, _, encoder = name.partition("/")
    if decoder.lower() not in DECODERS:
        raise SettingsError(
            f"In {name}, the decoder must be one of {', '.join(DECODERS)}. A file of your own is named module:callable."
        )
    if timm.is_model(bare := encoder.removeprefix(_TIMM)):
        return decoder.lower(), _TIMM + bare
    if encoder not in get_encoder_names():
        near = ", ".join(get_close_matches(bare, {*timm.list_models(), *get_encoder_names()})) or "resnet18 or mit_b0"
        raise SettingsError(
            f"Neither timm nor smp has an encoder {encoder!r}. Try {near}. "
            "timm.list_models() and smp.encoders.get_encoder_names() list them all."
        )
    return decoder.lower(), encoder


def fixed_side_px(name: str) -> int | None:
    """Return the only input side, in pixels, that the encoder in `decoder/encoder` takes, or None if it takes any."""
    from timm.models import get_pretrained_cfg

    encoder = _parts(name)[1]
    try:
        config = get_pretrained_cfg(encoder.removeprefix(_TIMM)) if encoder.startswith(_TIMM) else None
    except RuntimeError as error:  # an unknown tag after the dot
        raise SettingsError(f"{name} cannot be built: {error}") from None
    return config.input_size[-1] if config and config.fixed_input_size else None


def _shortfall(size: int, least: int) -> int:
    """Return max(least - size, 0), in arithmetic that an exported graph repeats for each size."""
    return (least - size + abs(least - size)) // 2


class Stock(nn.Module):
    """A segmentation-models-pytorch (smp) model named `decoder/encoder`, for any image size. `options` go to smp."""

    def __init__(self, name: str, channels: int, pretrained: bool, options: dict[str, Any]) -> None:
        import segmentation_models_pytorch as smp

        super().__init__()
        decoder, encoder = _parts(name)
        self.window_px, self.smallest_px = fixed_side_px(name), _SMALLEST_SIDE_PX.get(decoder)

        def create(pretrained: bool, in_chans: int) -> nn.Module:
            weights = (encoder.startswith(_TIMM) or "imagenet") if pretrained else None
            try:
                return smp.create_model(decoder, encoder, weights, in_chans, **options)
            except (TypeError, ValueError, AssertionError, IndexError, RuntimeError) as error:
                if pretrained:
                    raise  # most likely a failed download, which `from_imagenet` explains to the user
                raise SettingsError(
                    f"smp cannot build {name}: {str(error).rstrip('.')}. A plain vision transformer needs the decoder "
                    "dpt, and deeplabv3, deeplabv3plus and pan need an encoder that can be dilated, such as a ResNet."
                ) from error

        self.smp = from_imagenet(encoder.removeprefix(_TIMM), create, channels, pretrained)
        head = self.smp.get_submodule("segmentation_head").modules()
        from_crack_prior([layer for layer in head if isinstance(layer, nn.Conv2d)][-1])

    def _by_windows(self, image: Tensor, side: int) -> Tensor:
        batch, channels, height, width = image.shape
        rows, columns = (height + side - 1) // side, (width + side - 1) // side
        padded = functional.pad(image, (0, columns * side - width, 0, rows * side - height), mode="replicate")
        windows = padded.reshape(batch, channels, rows, side, columns, side).permute(0, 2, 4, 1, 3, 5)
        logits = self.smp(windows.reshape(-1, channels, side, side)).reshape(batch, rows, columns, side, side)
        return logits.transpose(2, 3).reshape(batch, 1, rows * side, columns * side)[..., :height, :width]

    @override
    @on_any_size
    def forward(self, image: Tensor) -> Tensor:
        if self.window_px:
            return self._by_windows(image, self.window_px)
        if not self.smallest_px:
            return self.smp(image)
        height, width = image.shape[2:]
        margins = 0, _shortfall(width, self.smallest_px), 0, _shortfall(height, self.smallest_px)
        return self.smp(functional.pad(image, margins, mode="replicate"))[..., :height, :width]
