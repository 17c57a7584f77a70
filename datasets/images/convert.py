"""Images as data sets store them: [H, W, C] with 1 or 3 channels, as bytes or floats in [0, 1]."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import ExifTags, Image, ImageOps

from shiftbench.core.errors import InputError, check_count, check_kind
from shiftbench.datasets import disk_cache
from shiftbench.datasets.dataset import Shape, Split, to_unit_range
from shiftbench.datasets.splitting import Examples

Form = tuple[Shape, bool]
"""A picture's upright (height, width), and whether it is grey."""

MAX_SIDE = 512
MAX_KEPT_SIDE = 224
COMMON_SIDE = 64
NEARLY_BLACK = 1 / 15
"""The share of white that 12-bit values stay below when they are stored in 16 bits."""
NEARLY_WHITE = 3 / 4

STRETCH = "If they use only part of their range, as 12 bits in 16 do, stretch them to all of it."


def check_settings(size: int | None, mirrorable: bool, split_seed: int) -> None:
    """Validate the `dataset.*` settings that all sources of images share."""
    if size is not None:
        check_count("dataset.size", size, min_value=4, max_value=MAX_SIDE)
    check_kind("dataset.mirrorable", mirrorable, bool)
    check_count("dataset.split_seed", split_seed, min_value=0, max_value=2**32 - 1)


def common_shape(forms: Sequence[Form], size: int | None) -> Shape:
    """The (H, W, C) to convert all pictures to: a square, unless they share one small size."""
    sizes, grey = zip(*forms, strict=True)
    channels = 1 if all(grey) else 3
    if size is None and len(set(sizes)) == 1 and max(sizes[0]) <= MAX_KEPT_SIDE:
        return *sizes[0], channels
    side = size or min(COMMON_SIDE, int(np.median(np.min(sizes, axis=1))))
    return side, side, channels


def from_array(array: np.ndarray, where: str) -> np.ndarray:
    """[N, H, W, C] from an array with the channels last, first or absent."""
    shape = array.shape
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and shape[1] in (1, 3) and shape[3] not in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[3] not in (1, 3) or not array.size:
        raise InputError(
            f"{where} has shape {shape}. Images must be [N, H, W], [N, H, W, C] or [N, C, H, W], "
            "with 1 or 3 channels."
        )
    return np.ascontiguousarray(_on_scale(array, where))


def _on_scale(array: np.ndarray, where: str) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{where} holds {array.dtype.name} values, not numbers.")
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise InputError(f"{where} holds NaN or infinite values.")
    if low >= -1e-3 and high <= 1 + 1e-3:
        return array.astype(np.float32, copy=False).clip(0, 1)
    white = 65_535 if array.dtype == np.uint16 and high > 255 else 255
    # A maximum just above 1 is an overshoot, which would be black on the scale of bytes.
    if low < 0 or not 2 <= high <= white + 1e-2:
        raise InputError(
            f"{where} runs from {low:g} to {high:g}. Pixels must be in [0, 1] or [0, 255], and "
            "not standardised: shifts work on the pixels, and the networks standardise them."
        )
    if white > 255 and high < white * NEARLY_BLACK:
        raise InputError(f"{where} has 16-bit images that reach only {high:g}. {STRETCH}")
    if array.dtype.kind != "f" and white == 255:
        return array.astype(np.uint8, copy=False)
    scaled = np.divide(array, white, dtype=np.float32)
    return scaled.clip(max=1, out=scaled)


def check_scales(parts: Mapping[str, Examples]) -> None:
    """Refuse a split if nearly every image of another is twice as bright as its brightest pixel."""
    peaks = {}
    for part in parts.values():
        sample = part.inputs.inputs[:: 1 + len(part.inputs) // 200]
        peaks[part.where] = to_unit_range(sample.max(axis=(1, 2, 3)))
    for dark, bright in itertools.permutations(peaks, 2):
        if 2 * peaks[dark].max() < np.quantile(peaks[bright], 0.05):
            raise InputError(
                f"{dark} reaches {peaks[dark].max():.2g} of white, and {bright} "
                f"{peaks[bright].max():.2g}, so their pixels are on different scales. Save all "
                "splits on one scale, [0, 1] or [0, 255]."
            )


def form(picture: Image.Image) -> Form:
    # Pillow has already turned a TIFF by its EXIF tag.
    sideways = picture.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    size = picture.size if sideways and picture.format != "TIFF" else picture.size[::-1]
    return size, is_grey(picture)


def is_grey(picture: Image.Image) -> bool:
    if picture.mode == "P":
        return not np.ptp(np.reshape(picture.getpalette() or (), (-1, 3)), axis=1).any()
    return Image.getmodebase(picture.mode) == "L"


def from_picture(picture: Image.Image, shape: Shape, where: str) -> np.ndarray:
    """Bytes [H, W, C]: upright, opaque, cropped about the centre, resized."""
    height, width, channels = shape
    picture.draft(None, (2 * max(height, width),) * 2)
    has_16_bits = picture.mode.startswith("I;16") or (picture.format, picture.mode) == ("PPM", "I")
    picture = ImageOps.exif_transpose(picture)
    if has_16_bits:
        picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
    elif picture.mode in ("I", "F"):
        picture = _as_picture(_on_scale(np.asarray(picture), where)[..., None])
    elif picture.has_transparency_data:
        picture = _opaque(picture.convert("RGBA"))
    picture = picture.convert("L" if channels == 1 else "RGB")
    if picture.size != (width, height):
        picture = ImageOps.fit(picture, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(picture).reshape(shape)


def _opaque(picture: Image.Image) -> Image.Image:
    """On white, or on black where white would leave nothing to see."""
    on_white = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    if np.min(on_white.getextrema()) < 255 * NEARLY_WHITE or not picture.getbbox():
        return on_white
    return Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture)


def matched(image: np.ndarray, shape: Shape) -> np.ndarray:
    """Resize and convert one stored image to bytes of `shape`."""
    if image.shape == shape and image.dtype == np.uint8:
        return image
    return from_picture(_as_picture(image), shape, "An image")


def all_matched(images: Split, shape: Shape) -> Split:
    """Unlabelled `images` resized and converted to `shape`, unless they have it."""
    if images.inputs.shape[1:] == shape:
        return images
    resized = (matched(x, shape) for x in images.inputs)
    return disk_cache.cached(("matched", images.fingerprint, shape), lambda: resized, len(images))


def _as_picture(image: np.ndarray) -> Image.Image:
    pixels = image if image.dtype == np.uint8 else np.rint(255 * image).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
