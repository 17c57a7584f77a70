"""Prepares data sets with TFDS and decodes them. The only process that imports TensorFlow."""

import functools
import importlib.util
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core import hashing, read_only_builder, visibility
from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError

from shiftbench.core.errors import InputError, NeedsTensorFlow
from shiftbench.datasets import disk_cache
from shiftbench.datasets.dataset import Shape
from shiftbench.datasets.images import convert
from shiftbench.datasets.sources import tfds_download
from shiftbench.datasets.sources.tfds import DecodeRequest, data_dir
from shiftbench.datasets.sources.tfds_process import EXIT_STATUSES, Unreachable

KEYED_BY_POSITION = (
    "mnist",
    "fashion_mnist",
    "kmnist",
    "mnist_corrupted",
    "cifar10",
    "cifar100",
    "cifar10_corrupted",
)
"""TFDS sorts examples by a hash of their keys, which for these can be undone."""


def main(notes: Path, requests: list[DecodeRequest]) -> int:
    # The list of community data sets would be fetched from a bucket.
    visibility.set_availables([visibility.DatasetType.TFDS_PUBLIC])
    for request in requests:
        try:
            builder = _builder(request.builder)
            keys = _image_and_label(builder)
            if not builder.is_prepared():
                _prepare(builder, notes / "advice")
            print(f"Decoding {request.builder}, once", file=sys.stderr)
            disk_cache.create(request.entry(), functools.partial(_decode, builder, keys, request))
        except Exception as error:  # TFDS's builders raise errors of every kind.
            lines = str(error).strip().splitlines() or [type(error).__name__]
            cause = f"Cannot load {request.builder}: {' '.join(' '.join(lines[:3]).split())[:400]}"
            (notes / "cause").write_text(cause, "utf-8")
            return EXIT_STATUSES.get(type(error), 1)
    return 0


def _builder(name: str) -> Any:
    try:
        return read_only_builder.builder_from_files(name, data_dir=str(data_dir()))
    except tfds.core.DatasetNotFoundError:
        if name == "svhn_cropped":
            return _svhn_without_extra()
        return tfds.builder(name, data_dir=str(data_dir()))


def _svhn_without_extra() -> Any:
    """SVHN less its 1.3 GB `extra` split, kept where TFDS will not take it for the whole set."""
    builder = tfds.builder("svhn_cropped", data_dir=str(data_dir() / "svhn_cropped" / "no_extra"))
    urls = {x: f"{builder.info.homepage}{x}_32x32.mat" for x in ("train", "test")}

    def splits(manager: Any) -> dict[str, Any]:
        files = manager.download(urls)
        return {x: builder._generate_examples(f"{x}_", files[x]) for x in files}

    builder._split_generators = splits
    return builder


def _image_and_label(builder: Any) -> tuple[str, str]:
    features = builder.info.features
    for keys in (builder.info.supervised_keys or (), ("image", "label")):
        names = [x for x in keys if isinstance(x, str) and x in features]
        wanted = tfds.features.Image, tfds.features.ClassLabel
        if len(names) == 2 and all(map(isinstance, (features[x] for x in names), wanted)):
            return names[0], names[1]
    raise InputError("it is not a set of images with one class each.")


def _require_tensorflow() -> None:
    if not all(map(importlib.util.find_spec, ("tensorflow", "importlib_resources"))):
        raise NeedsTensorFlow(
            "TFDS needs TensorFlow for it, which is in the extra shiftbench[tfds]. In a checkout, "
            "`make bench` and `make tfds` install that."
        )


def _prepare(builder: Any, advice: Path) -> None:
    _require_tensorflow()
    tfds_download.install()
    downloads = data_dir() / "downloads"
    manual = downloads / "manual" / builder.name
    if steps := _manual_steps(builder):
        advice.write_text(f"To get {builder.name} by hand, put in {manual}:\n{steps}", "utf-8")
    print(f"Preparing {builder.info.full_name} in {data_dir()}, once", file=sys.stderr)
    config = tfds.download.DownloadConfig(
        manual_dir=manual,
        # Extractions are reused by bare file name, and MNIST's names are also those of others.
        extract_dir=downloads / "extracted" / builder.name,
        try_download_gcs=False,
    )
    try:
        builder.download_and_prepare(download_dir=downloads, download_config=config)
    except NonMatchingChecksumError as error:
        if str(manual) in str(error):
            raise
        raise Unreachable(f"its host sent another file. {str(error).splitlines()[0]}") from error
    advice.unlink(missing_ok=True)


def _manual_steps(builder: Any) -> str:
    files = [
        f"  {about.filename} from {url}"
        for url, about in (builder.url_infos or {}).items()
        if about.filename != "extra_32x32.mat"
    ]
    if len(files) > 12:
        files[12:] = [f"  and {len(files) - 12} more"]
    return builder.MANUAL_DOWNLOAD_INSTRUCTIONS or "\n".join(files)


def _decode(builder: Any, keys: tuple[str, str], request: DecodeRequest, folder: Path) -> None:
    present = [x for x in ("test", "validation", "train") if x in builder.info.splits]
    if not present:
        raise InputError(f"its splits are {', '.join(builder.info.splits)}; none is train or test.")
    height, width, channels = builder.info.features[keys[0]].shape
    size = (height, width) if height and width else (convert.MAX_SIDE, convert.MAX_SIDE)
    shape = convert.common_shape([(size, channels == 1)], request.size)
    splits = {"test": present[0]} if request.only_test else {x: x for x in present}
    for part, split in splits.items():
        # A test split whose labels are secret is of use only as an OOD set.
        if request.only_test or next(_examples(builder, keys, split))[1] >= 0:
            _decode_split(builder, keys, split, shape, folder / part)
    (folder / "classes.json").write_text(json.dumps(builder.info.features[keys[1]].names))


def _decode_split(
    builder: Any, keys: tuple[str, str], split: str, shape: Shape, folder: Path
) -> None:
    count = builder.info.splits[split].num_examples
    ids = list(range(count))
    if builder.name in KEYED_BY_POSITION:
        ids.sort(key=hashing.Hasher(salt=split).hash_key)
    labels = np.empty(count, np.int32)

    def pixels() -> Iterator[np.ndarray]:
        for position, (image, label) in zip(ids, _examples(builder, keys, split), strict=True):
            labels[position] = label
            if image.dtype != np.uint8:
                image = convert.from_array(image[None], builder.name)[0]
            yield convert.matched(image, shape)

    folder.mkdir()
    disk_cache.write(folder, pixels(), ids, count)
    np.save(folder / "labels.npy", labels)


def _examples(builder: Any, keys: tuple[str, str], split: str) -> Iterator[tuple[np.ndarray, int]]:
    """Images and labels in the order of the files."""
    image, label = keys
    if builder.info.file_format in tfds.core.FileFormat.with_random_access():
        yield from ((x[image], x[label]) for x in builder.as_data_source(split=split))
        return
    _require_tensorflow()
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    examples = builder.as_dataset(split=split, read_config=config)
    one_size = None not in builder.info.features[image].shape
    batches = examples.map(lambda x: (x[image], x[label])).batch(256 if one_size else 1)
    for batch in batches.as_numpy_iterator():
        yield from zip(*batch, strict=True)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [DecodeRequest(**x) for x in json.loads(sys.argv[2])]))
