"""A trained network to one ONNX file, which is written only once ONNX Runtime agrees with torch."""

import copy
import io
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from crackgauge.errors import TrainingError
from crackgauge.lightning_modules.networks.adaptive_pooling import WithExportablePooling
from crackgauge.lightning_modules.networks.outputs import MainLogits
from crackgauge.storage import write_bytes

INPUT, OUTPUT = "image", "logits"
OPSET = 17
TOLERANCE = 2e-3  # of the largest logit, and no less than this in logits
ATTEMPTS = 8
_STDOUT = 1
FATAL_ONLY = 4  # ONNX Runtime's log level; its errors reach the user as ours


class ExportError(TrainingError):
    """The network is trained and tested, but cannot become a bundle."""


def export_onnx(network: nn.Module, example: Tensor, path: Path, *, dynamic_size: bool) -> None:
    """Write `network` in fp32, for any batch size and, with `dynamic_size`, any multiples of 32 px.

    `example` is a batch (N, C, H, W); a small one exports sooner. The network itself is left as it is.
    """
    name = type(network).__name__
    try:
        frozen = MainLogits(copy.deepcopy(network)).to("cpu", torch.float32).eval()
    except (RuntimeError, TypeError) as error:
        raise ExportError(f"{name} holds something that cannot be copied: {_gist(error)}") from error
    example = example[:1].detach().to("cpu", torch.float32)
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        graph = _trace(name, WithExportablePooling(frozen).eval(), example, dynamic_size)
        _check(name, frozen, graph, _other_shape(example, dynamic_size))
    write_bytes(path, graph)


@contextmanager
def _without_stdout() -> Iterator[None]:
    """A failing exporter prints its whole graph from C++, thousands of lines that would bury our message."""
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
        warnings.simplefilter("ignore")  # whatever the tracer fears, the check finds out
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
    """Differs from the example in every dynamic axis, so that a size frozen into the graph shows."""
    _, channels, height, width = example.shape
    if dynamic_size:
        height, width = 96 if height == 64 else 64, 128 if width == 96 else 96
    return 2, channels, height, width


def _check(name: str, network: nn.Module, graph: bytes, shape: tuple[int, ...]) -> None:
    """A faulty graph is wrong on every image. Rounding that tips a near tie in max unpooling spoils only some."""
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

    def get_next(self) -> dict[str, np.ndarray] | None:
        batch = next(self.batches, None)
        return None if batch is None else {INPUT: batch}


def quantise(source: Path, target: Path, batches: Iterable[np.ndarray]) -> None:
    """Ranges come from `batches` of normalised training inputs."""
    logging.disable(logging.WARNING)  # it advises on steps that are taken here
    try:
        with tempfile.TemporaryDirectory() as scratch:
            prepared, quantised = Path(scratch, "prepared.onnx"), Path(scratch, "int8.onnx")
            quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
            # What a network works out before its first convolution is too fine for 8 bits.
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
