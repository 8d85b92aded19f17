"""Exports a network to ONNX, in fp32 or int8. A file is written only once ONNX Runtime agrees with torch."""

import copy
import io
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from typing_extensions import override

from crackgauge.errors import TrainingError
from crackgauge.lightning_modules.networks.outputs import split_outputs
from crackgauge.storage import write_bytes

INPUT, OUTPUT = "image", "logits"
OPSET = 17
TOLERANCE = 2e-3  # the allowed gap between ONNX and torch, as a share of the largest logit (taken as at least 1)
ATTEMPTS = 8
_STDOUT = 1
FATAL_ONLY = 4  # ONNX Runtime's log level; its errors are raised as `ExportError` instead


class ExportError(TrainingError):
    """A trained network cannot be exported to ONNX or written as a model bundle."""


def _bin_means(length: int, bins: int) -> Tensor:
    """Return the matrix that averages `length` values into `bins`, as torch's adaptive pooling does."""
    place, number = torch.arange(length), torch.arange(bins)[:, None]
    inside = (((place + 1) * bins > number * length) & (place * bins < (number + 1) * length)).float()
    return inside / inside.sum(dim=1, keepdim=True)


class _PoolingByMatrices(TorchFunctionMode):
    """Replaces adaptive average pooling by matrix products, which export for any size. PSPNet and UPerNet need it."""

    def __torch_function__(self, function: Callable, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords, size = keywords or {}, None
        if function is functional.adaptive_avg_pool2d:
            size = arguments[1]
        elif function is functional.interpolate and keywords["mode"] == "area":
            size = keywords["size"]
        rows, columns = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
        if not isinstance(rows, int) or not isinstance(columns, int) or rows == columns == 1:
            return function(*arguments, **keywords)
        features = arguments[0]
        return _bin_means(features.shape[-2], rows) @ features @ _bin_means(features.shape[-1], columns).transpose(0, 1)


class _MainLogits(nn.Module):
    """Wraps a network for export: it returns only the main logits, and does adaptive pooling by matrix products."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    @override
    def forward(self, images: Tensor) -> Tensor:
        with _PoolingByMatrices() if torch.onnx.is_in_onnx_export() else nullcontext():
            return split_outputs(self.network(images))[0]


def export_onnx(network: nn.Module, example: Tensor, path: Path, *, dynamic_size: bool) -> None:
    """Write a network as an fp32 ONNX file that takes any batch size. The network itself is not changed.

    Args:
        network: The network, on any device and in any precision.
        example: An input of shape (N, channels, H, W). A small one exports sooner.
        path: The file to write.
        dynamic_size: Whether the file must also take any height and width that are multiples of 32 px.
    """
    name = type(network).__name__
    try:
        frozen = _MainLogits(copy.deepcopy(network)).to("cpu", torch.float32).eval()
    except (RuntimeError, TypeError) as error:
        raise ExportError(f"{name} holds something that cannot be copied: {_gist(error)}") from error
    example = example[:1].detach().to("cpu", torch.float32)
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        graph = _trace(name, frozen, example, dynamic_size)
        _check(name, frozen, graph, _other_shape(example, dynamic_size))
    write_bytes(path, graph)


@contextmanager
def _without_stdout() -> Iterator[None]:
    """Silence standard output, where a failing exporter prints thousands of lines from C++."""
    sys.stdout.flush()
    kept = os.dup(_STDOUT)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), _STDOUT)
        yield
    finally:
        os.dup2(kept, _STDOUT)
        os.close(kept)


def _trace(name: str, network: nn.Module, example: Tensor, dynamic_size: bool) -> bytes:
    axes = {0: "batch", 2: "height", 3: "width"} if dynamic_size else {0: "batch"}
    file = io.BytesIO()
    with warnings.catch_warnings(), _without_stdout():
        warnings.simplefilter("ignore")  # the check afterwards catches what the tracer warns of
        try:
            # The tracing exporter is several times as fast as torch.export's, and records no stack traces.
            torch.onnx.export(
                network,
                (example,),
                file,  # type: ignore[arg-type]
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_axes={INPUT: axes, OUTPUT: axes},
                opset_version=OPSET,
                dynamo=False,
            )
        except Exception as error:  # under tracing, a user's forward may fail in any way
            raise ExportError(
                f"{name} cannot be exported to ONNX. Replace the operation at fault: {_gist(error)}"
            ) from error
    return file.getvalue()


def _other_shape(example: Tensor, dynamic_size: bool) -> tuple[int, ...]:
    """Return a shape that differs from the example's in every dynamic axis, to expose sizes fixed in the graph."""
    _, channels, height, width = example.shape
    if dynamic_size:
        height, width = 96 if height == 64 else 64, 128 if width == 96 else 96
    return 2, channels, height, width


def _check(name: str, network: nn.Module, graph: bytes, shape: tuple[int, ...]) -> None:
    """Raise `ExportError` unless the ONNX graph gives the same logits as the torch network on random inputs.

    It tries several inputs, since rounding can change which of two nearly equal values max pooling picks.
    """
    advice = "Its forward must not turn sizes or values into Python numbers, nor branch on them."
    generator = torch.Generator().manual_seed(0)
    try:
        session = _open(graph)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ExportError(f"ONNX Runtime cannot load {name}. Replace the operation at fault: {_gist(error)}") from error
    agreed = np.zeros(shape[0], bool)  # by place in the batch
    for _ in range(ATTEMPTS):
        images = torch.randn(shape, generator=generator)
        try:
            expected = network(images).numpy()
        except (RuntimeError, ValueError, AssertionError) as error:
            raise ExportError(f"{name} must take tiles of any size, but fails on {shape}: {_gist(error)}") from error
        if not np.isfinite(expected).all():
            raise ExportError(f"{name} gives logits that are not finite. Train it again at a lower learning rate.")
        try:
            (actual,) = session.run([OUTPUT], {INPUT: images.numpy()})
        except Exception as error:
            raise ExportError(f"{name} in ONNX fails on a batch of {shape}. {advice} {_gist(error)}") from error
        if actual.shape != expected.shape:
            raise ExportError(f"{name} gives {actual.shape} logits in ONNX but {expected.shape} in torch. {advice}")
        gaps = np.abs(actual - expected).reshape(len(images), -1).max(axis=1)
        agreed |= gaps <= TOLERANCE * max(1.0, np.abs(expected).max())
        if agreed.all():
            return
    raise ExportError(f"{name}'s logits in ONNX differ from torch's by up to {gaps.max():.2g}. {advice}")


def _open(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = FATAL_ONLY
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _gist(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


class _Batches(quantization.CalibrationDataReader):
    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        self.batches = iter(batches)

    @override
    def get_next(self) -> dict[str, np.ndarray] | None:
        batch = next(self.batches, None)
        return None if batch is None else {INPUT: batch}


def quantise(source: Path, target: Path, batches: Iterable[np.ndarray]) -> None:
    """Write the fp32 ONNX file `source` in int8 to `target`, calibrated on `batches` of normalised training images."""
    logging.disable(logging.WARNING)  # ONNX Runtime recommends the pre-processing that is done here
    try:
        with tempfile.TemporaryDirectory() as scratch:
            prepared, quantised = Path(scratch, "prepared.onnx"), Path(scratch, "int8.onnx")
            quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
            # The operations before the first convolution need more than 8 bits.
            opening = takewhile(lambda node: node.op_type != "Conv", onnx.load(prepared).graph.node)
            quantization.quantize_static(
                prepared,
                quantised,
                _Batches(batches),
                nodes_to_exclude=[node.name for node in opening],
                per_channel=True,
                reduce_range=True,  # x86 without VNNI saturates on 8-bit weights; with 7 bits every CPU agrees
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
                extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
            )
            write_bytes(target, quantised.read_bytes())
    finally:
        logging.disable(logging.NOTSET)
