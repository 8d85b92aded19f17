"""Exports a fitted width regressor to ONNX, so that a model bundle holds no pickle and needs no scikit-learn."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR
from xgboost import XGBRegressor

from crackgauge.errors import SettingsError
from crackgauge.sweeps.regressors import WidthRegressor

OPSET = 15  # the newest that onnxmltools writes


def regressor_to_onnx(estimator: WidthRegressor, feature_count: int) -> bytes:
    """Return the width regressor as a serialised ONNX model, which includes its standardisation.

    The model's input is float32 "rows" of shape (N, feature_count), and its output is float32 "widths" (N, 1).
    """
    if feature_count != len(estimator.row_mean_):
        raise SettingsError(f"This regressor was fitted on rows of {len(estimator.row_mean_)}, not {feature_count}.")
    model = onnx.compose.add_prefix(_convert(estimator, feature_count), "model/")
    inner = model.graph
    constants = {
        "row_mean": estimator.row_mean_,
        "row_scale": estimator.row_scale_,
        "width_scale": estimator.width_scale_,
        "width_mean": estimator.width_mean_,
    }
    graph = helper.make_graph(
        [
            helper.make_node("Sub", ["rows", "row_mean"], ["centred"]),
            helper.make_node("Div", ["centred", "row_scale"], [inner.input[0].name]),
            *inner.node,
            helper.make_node("Mul", [inner.output[0].name, "width_scale"], ["offsets"]),
            helper.make_node("Add", ["offsets", "width_mean"], ["signed"]),
            helper.make_node("Relu", ["signed"], ["widths"]),
        ],
        "width_regressor",
        [helper.make_tensor_value_info("rows", TensorProto.FLOAT, ["N", feature_count])],
        [helper.make_tensor_value_info("widths", TensorProto.FLOAT, ["N", 1])],
        [
            *inner.initializer,
            *(numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in constants.items()),
        ],
    )
    opsets = [helper.make_opsetid("", OPSET), *(opset for opset in model.opset_import if opset.domain)]
    return helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()


def _convert(estimator: WidthRegressor, feature_count: int) -> onnx.ModelProto:
    # The converters are slow to import, and a sweep's workers never need them.
    if isinstance(estimator.model_, XGBRegressor):
        from onnxmltools import convert_xgboost
        from onnxmltools.convert.common.data_types import FloatTensorType

        rows = [("rows", FloatTensorType([None, feature_count]))]
        return convert_xgboost(estimator.model_, initial_types=rows, target_opset=OPSET)
    from skl2onnx import to_onnx

    model, row = estimator.model_, np.zeros((1, feature_count), np.float32)
    if isinstance(model, SVR) and not len(model.support_):  # a constant, which the converter cannot write as an SVR
        model = LinearRegression().fit(row, model.intercept_)
    return to_onnx(model, row, target_opset=OPSET)
