"""Writes arrays in the formats that data sets are published in, as ROOT/HOST/PATH."""

import gzip
import io
import tarfile
import zipfile

import numpy as np
import scipy.io

IDX = {
    "mnist": "storage.googleapis.com/cvdf-datasets/mnist",
    "fashion_mnist": "fashion-mnist.s3-website.eu-central-1.amazonaws.com",
    "kmnist": "codh.rois.ac.jp/kmnist/dataset/kmnist",
}
CIFAR10 = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")


def idx(root, name, train, test):
    """Each split here and below is a pair of images [N, H, W, C] and labels [N]."""
    for part, (images, labels) in (("train", train), ("t10k", test)):
        for kind, array in (("images-idx3", images[..., 0]), ("labels-idx1", labels)):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            content = gzip.compress(header + array.astype(np.uint8).tobytes(), 1)
            _file(root, f"{IDX[name]}/{part}-{kind}-ubyte.gz").write_bytes(content)


def cifar10(root, train, test):
    batches = np.array_split(_records(*train), 5)
    files = {f"data_batch_{i}.bin": x.tobytes() for i, x in enumerate(batches, 1)}
    files["test_batch.bin"] = _records(*test).tobytes()
    files["batches.meta.txt"] = "\n".join(CIFAR10).encode()
    _tar(root, "www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz", "cifar-10-batches-bin", files)


def cifar100(root, train, test):
    files = {
        f"{part}.bin": _records(images, labels // 5, labels).tobytes()
        for part, (images, labels) in (("train", train), ("test", test))
    }
    for kind, count in (("coarse", 20), ("fine", 100)):
        files[f"{kind}_label_names.txt"] = "\n".join(f"{kind}{i}" for i in range(count)).encode()
    _tar(root, "www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz", "cifar-100-binary", files)


def svhn(root, train, test):
    for part, (images, labels) in (("train", train), ("test", test)):
        arrays = {"X": np.moveaxis(images, 0, -1), "y": np.where(labels, labels, 10)[:, None]}
        scipy.io.savemat(_file(root, f"ufldl.stanford.edu/housenumbers/{part}_32x32.mat"), arrays)


def cifar10_corrupted(root, corruption, by_severity, labels):
    files = {f"{corruption}.npy": np.concatenate(by_severity), "labels.npy": np.tile(labels, 5)}
    files = {name: _npy(array) for name, array in files.items()}
    _tar(root, "zenodo.org/record/2535967/files/CIFAR-10-C.tar", "CIFAR-10-C", files)


def cifar10_1(root, test):
    folder = "github.com/modestyachts/CIFAR-10.1/blob/master/datasets"
    for kind, array in zip(("data", "labels"), test, strict=True):
        np.save(_file(root, f"{folder}/cifar10.1_v6_{kind}.npy"), array)


def mnist_corrupted(root, corruption, train, test):
    with zipfile.ZipFile(_file(root, "zenodo.org/record/3239543/files/mnist_c.zip"), "w") as file:
        for part, split in (("train", train), ("test", test)):
            for kind, array in zip(("images", "labels"), split, strict=True):
                file.writestr(f"mnist_c/{corruption}/{part}_{kind}.npy", _npy(array))


def _file(root, place):
    (root / place).parent.mkdir(parents=True, exist_ok=True)
    return root / place


def _records(images, *labels):
    planes = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
    return np.column_stack([*(x.astype(np.uint8) for x in labels), planes])


def _npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _tar(root, place, folder, files):
    options = {"mode": "w:gz", "compresslevel": 1} if place.endswith(".gz") else {"mode": "w"}
    with tarfile.open(_file(root, place), **options) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
