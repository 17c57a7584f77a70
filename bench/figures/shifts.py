"""One image under every shift, by severity."""

import math
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

BLOCKS = 3
TILE, GAP, TITLE, MARGIN = 64, 3, 24, 16
"""In pixels. A tile is a whole multiple of a small image, so that its pixels stay square."""


def shift_sheet(clean: np.ndarray, shifted: Mapping[str, list[np.ndarray]]) -> Figure:
    """A titled strip of byte images [H, W, C] for each shift, after the clean image."""
    strips = {"clean": [clean], **shifted}
    zoom = max(1, TILE // max(clean.shape[:2]))
    height, width = (zoom * side for side in clean.shape[:2])
    rows = math.ceil(len(strips) / BLOCKS)
    block = max(max(map(len, strips.values())) * (width + GAP), 5 * TILE) + MARGIN
    sheet = np.full((rows * (TITLE + height) + MARGIN, BLOCKS * block + MARGIN, 3), 255, np.uint8)
    figure = Figure(figsize=(sheet.shape[1] / 128, sheet.shape[0] / 128), dpi=128)
    for index, (title, images) in enumerate(strips.items()):
        top = index // BLOCKS * (TITLE + height) + TITLE
        left = index % BLOCKS * block + MARGIN
        figure.text(left / sheet.shape[1], 1 - (top - 6) / sheet.shape[0], title, size=7.5)
        for place, image in enumerate(images):
            start = left + place * (width + GAP)
            sheet[top : top + height, start : start + width] = image.repeat(zoom, 0).repeat(zoom, 1)
    figure.figimage(sheet, origin="upper")
    return figure
