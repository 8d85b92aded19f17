"""The published results of papers 1 and 2 in `docs/reproducing.md`, which the report shows beside ours."""

# Paper 1
PAPER1_MODELS = ("fcn-resnet101", "deeplabv3plus-resnet101", "unet-slim", "attention-unet", "attention-r2unet")
REGRESSORS = ("rf", "nn", "svr", "gbr", "xgbr")
BEAMS = ("C1", "C2", "C3")
# Table 1: the number of images in all, and from each beam. The paper counts training and validation together.
IMAGE_COUNTS = {"train": (3828, None), "val": (425, None), "train and val": (4253, 640), "test": (30, 10)}
# Table 2: the percentage of pixels that are crack
CRACK_PERCENT = {"train": 1.40, "test": 1.52}
# Table 3, crack widths in mm: samples, mean, standard deviation, median, maximum
WIDTH_STATISTICS = {
    ("train", "C1"): (80, 2.44, 2.78, 1.58, 8.95),
    ("train", "C2"): (80, 1.24, 1.12, 0.91, 4.37),
    ("train", "C3"): (80, 1.23, 0.99, 1.12, 3.80),
    ("test", "C1"): (20, 1.78, 2.13, 1.33, 8.28),
    ("test", "C2"): (20, 1.20, 1.35, 0.81, 3.89),
    ("test", "C3"): (20, 1.13, 0.98, 0.96, 3.15),
}
# Table 4: PA, mPA, mIoU, FwIoU
SEGMENTATION = {
    "fcn-resnet101": (0.9366, 0.9473, 0.7924, 0.8936),
    "deeplabv3plus-resnet101": (0.9461, 0.9613, 0.8176, 0.9079),
    "unet-slim": (0.9366, 0.9380, 0.7900, 0.8932),
    "attention-unet": (0.9362, 0.9212, 0.7844, 0.8917),
    "attention-r2unet": (0.9771, 0.9467, 0.7299, 0.9638),
}
# Table 5, width errors in mm: RMSE, MAE, R², maximum error
WIDTH_ERRORS = {
    ("fcn-resnet101", "rf"): (0.60, 0.46, 0.85, 1.74),
    ("fcn-resnet101", "nn"): (0.84, 0.53, 0.71, 3.28),
    ("fcn-resnet101", "svr"): (0.69, 0.46, 0.80, 2.51),
    ("fcn-resnet101", "gbr"): (0.51, 0.33, 0.89, 1.88),
    ("fcn-resnet101", "xgbr"): (0.84, 0.58, 0.71, 3.60),
    ("deeplabv3plus-resnet101", "rf"): (0.74, 0.47, 0.77, 2.16),
    ("deeplabv3plus-resnet101", "nn"): (0.57, 0.31, 0.87, 2.94),
    ("deeplabv3plus-resnet101", "svr"): (0.90, 0.52, 0.66, 3.89),
    ("deeplabv3plus-resnet101", "gbr"): (0.76, 0.53, 0.76, 2.82),
    ("deeplabv3plus-resnet101", "xgbr"): (0.98, 0.61, 0.60, 3.79),
    ("unet-slim", "rf"): (0.64, 0.45, 0.83, 2.32),
    ("unet-slim", "nn"): (0.65, 0.44, 0.82, 1.73),
    ("unet-slim", "svr"): (0.82, 0.53, 0.72, 2.91),
    ("unet-slim", "gbr"): (0.57, 0.39, 0.86, 2.01),
    ("unet-slim", "xgbr"): (0.95, 0.61, 0.62, 4.09),
    ("attention-unet", "rf"): (0.60, 0.39, 0.85, 2.07),
    ("attention-unet", "nn"): (0.79, 0.51, 0.74, 2.48),
    ("attention-unet", "svr"): (1.05, 0.56, 0.55, 5.60),
    ("attention-unet", "gbr"): (0.72, 0.45, 0.78, 3.23),
    ("attention-unet", "xgbr"): (1.02, 0.66, 0.57, 4.33),
    ("attention-r2unet", "rf"): (0.45, 0.31, 0.91, 1.30),
    ("attention-r2unet", "nn"): (0.38, 0.25, 0.94, 1.44),
    ("attention-r2unet", "svr"): (0.51, 0.33, 0.89, 1.83),
    ("attention-r2unet", "gbr"): (0.49, 0.33, 0.90, 1.51),
    ("attention-r2unet", "xgbr"): (0.85, 0.59, 0.70, 3.45),
}
# Table 6: parameters, regressor, maximum error
BEST_PAIRS = {
    "fcn-resnet101": (51_938_881, "rf", 1.74),
    "deeplabv3plus-resnet101": (58_748_833, "rf", 2.16),
    "unet-slim": (13_395_329, "nn", 1.73),
    "attention-unet": (34_878_573, "rf", 2.07),
    "attention-r2unet": (39_442_925, "rf", 1.30),
}
# Table 7, length errors in mm: RMSE, MAE and R² on beams C1, C2 and C3
LENGTH_ERRORS = {
    "fcn-resnet101": ((4.378, 2.423, 0.984), (3.133, 1.655, 0.993), (15.192, 7.348, 0.839)),
    "deeplabv3plus-resnet101": ((5.416, 2.813, 0.977), (7.907, 3.297, 0.955), (9.440, 4.908, 0.935)),
    "unet-slim": ((7.108, 4.368, 0.960), (10.158, 5.54, 0.930), (14.329, 7.988, 0.861)),
    "attention-unet": ((6.509, 3.584, 0.965), (8.285, 4.003, 0.95), (4.353, 2.155, 0.986)),
    "attention-r2unet": ((7.930, 4.227, 0.953), (8.163, 4.115, 0.949), (14.509, 6.443, 0.849)),
}

# Paper 2
PAPER2_MODELS = ("deeplabv3plus", "enet", "fastfcn", "hrnet", "segnet", "unet")
OUT_OF_FOLD_MODELS = ("enet", "segnet")  # our choice: the one that gains most in the paper, and our least steady
# Table 1: loss and F1 at the checkpoint of lowest loss, then at that of highest F1
CLASSIFIERS = {
    "mobilenetv2": (0.1950, 0.9234, 0.3784, 0.9346),
    "mobilenetv3-small": (0.2232, 0.9134, 0.2708, 0.9206),
    "mobilenetv3-large": (0.2181, 0.9085, 0.4357, 0.9322),
    "alexnet": (0.3499, 0.8433, 0.6826, 0.8681),
    "shufflenetv2": (0.2201, 0.9095, 0.3901, 0.9254),
}
# Tables 3 to 8: with 3 channels, with 4, and the change in per cent; at the checkpoint of lowest
# loss, then at that of highest IoU
BY_CHANNELS: dict[str, dict[str, tuple[float, ...]]] = {
    "precision": {
        "deeplabv3plus": (0.8659, 0.9003, 3.96, 0.8658, 0.8858, 2.31),
        "enet": (0.8398, 0.8653, 3.03, 0.8103, 0.8301, 2.44),
        "fastfcn": (0.8497, 0.9075, 6.81, 0.7704, 0.8754, 13.64),
        "hrnet": (0.9525, 0.9587, 0.66, 0.9482, 0.9348, -1.42),
        "segnet": (0.7300, 0.7277, -0.33, 0.7291, 0.7282, -0.12),
        "unet": (0.9563, 0.9428, -1.42, 0.9478, 0.8811, -7.03),
    },
    "recall": {
        "deeplabv3plus": (0.8553, 0.8537, -0.19, 0.8634, 0.8717, 0.97),
        "enet": (0.6168, 0.7791, 26.32, 0.6819, 0.8263, 21.17),
        "fastfcn": (0.6045, 0.6776, 12.09, 0.7033, 0.7711, 9.65),
        "hrnet": (0.6603, 0.6569, -0.52, 0.6956, 0.7132, 2.53),
        "segnet": (0.7045, 0.7592, 7.76, 0.7166, 0.7734, 7.92),
        "unet": (0.6732, 0.6721, -0.16, 0.7133, 0.7856, 10.13),
    },
    "f1": {
        "deeplabv3plus": (0.8590, 0.8760, 1.98, 0.8633, 0.8783, 1.73),
        "enet": (0.7101, 0.8194, 15.39, 0.7395, 0.8277, 11.93),
        "fastfcn": (0.6887, 0.7642, 10.95, 0.7045, 0.8138, 15.52),
        "hrnet": (0.7735, 0.7744, 0.12, 0.7962, 0.8035, 0.92),
        "segnet": (0.7078, 0.7359, 3.98, 0.7163, 0.7463, 4.18),
        "unet": (0.7858, 0.7771, -1.11, 0.8086, 0.8219, 1.64),
    },
    "iou": {
        "deeplabv3plus": (0.7565, 0.7804, 3.16, 0.7629, 0.7841, 2.77),
        "enet": (0.5517, 0.6946, 25.91, 0.5873, 0.7065, 20.31),
        "fastfcn": (0.5499, 0.6365, 15.74, 0.5719, 0.7000, 22.4),
        "hrnet": (0.6389, 0.6392, 0.05, 0.6696, 0.6793, 1.45),
        "segnet": (0.5589, 0.5887, 5.32, 0.5661, 0.6014, 6.25),
        "unet": (0.6569, 0.6494, -1.14, 0.6882, 0.7121, 3.47),
    },
    "loss": {
        "deeplabv3plus": (0.0198, 0.0194, -1.88, 0.0203, 0.0196, -3.86),
        "enet": (0.0385, 0.0282, -26.78, 0.0403, 0.0287, -28.86),
        "fastfcn": (0.0413, 0.0321, -22.13, 0.0525, 0.0392, -25.3),
        "hrnet": (0.0338, 0.0336, -0.65, 0.0340, 0.0359, 5.62),
        "segnet": (0.0443, 0.0377, -15.03, 0.0449, 0.0380, -15.52),
        "unet": (0.0315, 0.0316, 0.19, 0.0318, 0.0344, 8.12),
    },
    "epoch": {
        "deeplabv3plus": (53, 43, -18.87, 67, 51, -23.88),
        "enet": (341, 255, -25.22, 377, 275, -27.06),
        "fastfcn": (83, 24, -71.08, 68, 90, 32.35),
        "hrnet": (60, 77, 28.33, 70, 85, 21.43),
        "segnet": (58, 60, 3.45, 52, 103, 98.08),
        "unet": (59, 70, 18.64, 70, 74, 5.71),
    },
}
YOLO = {"precision": 0.7704, "recall": 0.7033, "f1": 0.7316, "iou": 0.6181, "epoch": 473}
