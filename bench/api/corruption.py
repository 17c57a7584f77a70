"""`shiftbench.corrupt`: the benchmark's shifts for anyone's images."""

import functools
import math
import sys
from typing import Any, Literal

import jax
import numpy as np

from shiftbench.core import devices
from shiftbench.core.errors import InputError, check_choice, check_count, unknown
from shiftbench.datasets.dataset import Shape, Split
from shiftbench.datasets.testsets import GeneratedShift, TestSet
from shiftbench.settings.options import built_in, options_of

LONGEST_SIDE = 2048
CPU_BATCH_VALUES = 2**18
"""About how many pixel values a core shifts at a time."""


def corrupt(
    images: Any,
    name: str,
    severity: int,
    seed: int = 0,
    *,
    channels: Literal["last", "first"] = "last",
) -> Any:
    """Shift grey or RGB images, and return them with the same type, dtype and shape.

    `images` is a NumPy or JAX array or a PyTorch tensor on the CPU, of bytes or floats in [0, 1]:
    [H, W], [N, H, W], [H, W, C] or [N, H, W, C], or with `channels="first"` [C, H, W] or
    [N, C, H, W]. Randomness depends on the name, the severity, the seed and an image's position;
    seed 0 gives a test split the pixels that it has in a run.

    >>> corrupt(batch, "fog", 3, channels="first")  # doctest: +SKIP
    """
    devices.start()
    shift = _shift(name)
    check_count(f"The severity of {name}", severity, max_value=shift.severities)
    check_count("seed", seed, min_value=0, max_value=2**32 - 1)
    check_choice("channels", channels, ("last", "first"))
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(images, torch.Tensor)
    if not (is_tensor or isinstance(images, np.ndarray | jax.Array)):
        raise InputError(
            f"The images must be an array or a tensor; got {type(images).__name__}. Pass "
            "np.stack(images) for a list, and np.asarray(image.convert('RGB')) for a Pillow image."
        )
    given = _tensor_values(images) if is_tensor else np.asarray(images)
    batch = _as_batch(given, channels)
    _check_pixels(batch)

    result = np.empty(given.shape, given.dtype)
    stream = f"{name} {seed}" if seed else name
    amount = float(shift.amounts[severity - 1])
    test_set = TestSet(stream, Split(batch), severity, amount, transform=shift.transform)
    _fill(_as_batch(result, channels), test_set)
    if torch and is_tensor:
        return torch.from_numpy(result).to(images.dtype)
    return jax.device_put(result, images.sharding) if isinstance(images, jax.Array) else result


@functools.cache
def generated_shifts() -> dict[str, GeneratedShift]:
    """The built-in shifts that can be applied to any image."""
    shifts = {name: built_in("shift", name) for name in options_of("shift")}
    return {name: shift for name, shift in shifts.items() if isinstance(shift, GeneratedShift)}


def _shift(name: str) -> GeneratedShift:
    shifts = generated_shifts()
    if not (isinstance(name, str) and name in shifts):
        raise unknown("shift", name, shifts)
    return shifts[name]


def _tensor_values(tensor: Any) -> np.ndarray:
    if tensor.device.type != "cpu":
        raise InputError(f"The images are on {tensor.device}; pass images.cpu().")
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


def _as_batch(images: np.ndarray, channels: str) -> np.ndarray:
    """A view [N, H, W, C]. Shapes that look like the other layout, or like RGBA, are refused."""
    match channels, images.shape:
        case _, (_, _):
            return images[None, ..., None]
        case "first", (1 | 3, _, _) | (_, 1 | 3, _, _):
            return np.moveaxis(images if images.ndim == 4 else images[None], 1, -1)
        case "last", (_, _, 1 | 3) | (_, _, _, 1 | 3):
            return images if images.ndim == 4 else images[None]
        case "last", (count, _, width) if count != 3 and width > 4:
            return images[..., None]
    raise InputError(
        f"Cannot read shape {images.shape} as grey or RGB images with channels='{channels}'. "
        "Pass [N, H, W, C] or [H, W, C] with C of 1 or 3, or PyTorch's [N, C, H, W] or [C, H, W] "
        "with channels='first'."
    )


def _check_pixels(batch: np.ndarray) -> None:
    _, height, width, _ = batch.shape
    if not 0 < min(height, width) <= max(height, width) <= LONGEST_SIDE:
        raise InputError(
            f"An image's sides must be from 1 to {LONGEST_SIDE:,} pixels; got {height} × {width}."
        )
    if batch.dtype == np.uint8:
        return
    if not jax.dtypes.issubdtype(batch.dtype, np.floating):
        raise InputError(f"Images must be uint8, or floats in [0, 1]; got {batch.dtype}.")
    # Resizing leaves floats a rounding error outside their range.
    if batch.size and not -1e-5 <= float(batch.min()) <= float(batch.max()) <= 1 + 1e-5:
        raise InputError(
            f"Float images must lie in [0, 1]; got {float(batch.min()):g} to "
            f"{float(batch.max()):g}. Corrupt them before normalising."
        )


def batch_size(count: int, shape: Shape) -> int:
    """A power of two, so that few shapes are ever compiled."""
    on_cpu = devices.on_cpu()
    fitting = CPU_BATCH_VALUES // math.prod(shape) if on_cpu else devices.largest_batch(shape)
    return 2 ** max(min(count, fitting) - 1, 0).bit_length()


def _fill(result: np.ndarray, test_set: TestSet) -> None:
    size = batch_size(len(result), result.shape[1:])

    def fill(start: int) -> None:
        shifted = test_set.batch(start, size)
        pixels = _to_bytes(shifted) if result.dtype == np.uint8 else shifted
        result[start : start + size] = np.asarray(pixels)[: len(result) - start]

    devices.run_each(fill, range(0, len(result), size))


@jax.jit
def _to_bytes(images: jax.Array) -> jax.Array:
    return (255 * images).round().astype(np.uint8)
