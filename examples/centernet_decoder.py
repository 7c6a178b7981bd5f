"""A decoder for a head that neutronkit does not know: CenterNet's.

    neutronkit build centernet.onnx --dataset photos/ --decoder centernet_decoder.py

It runs on the board too, so it imports only NumPy.
"""

import numpy as np

STRIDE = 4


def decode(outputs):
    """`outputs` are one sample's real values, in the order and the layout of the source model."""
    heat, sizes, offsets = (output[0] for output in outputs)  # [classes or 2, height, width]
    padded = np.pad(heat, [(0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    classes, rows, columns = np.nonzero(heat == around.max(axis=(3, 4)))
    centres = np.stack([columns, rows], axis=1) + offsets[:, rows, columns].T
    halves = sizes[:, rows, columns].T / 2
    # Boxes are in the input's pixels. neutronkit applies the confidence and NMS, and maps them
    # to the photo.
    return {
        "boxes": STRIDE * np.concatenate([centres - halves, centres + halves], axis=1),
        "scores": 1 / (1 + np.exp(-heat[classes, rows, columns])),
        "classes": classes,
    }
