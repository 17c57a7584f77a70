"""Check shiftbench on this machine's accelerator: `make check-device`, or run this file.

It needs shiftbench's dependencies, but no installation and no download. Every method and shift is
compared with the CPU, then the main job is run and the networks are timed, beside PyTorch if that
is installed. Without an accelerator it takes a short form, with two virtual CPUs as the device;
`--full` asks for the long one.
"""

import functools
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from shutil import copytree

import numpy as np

CHECKOUT = Path(__file__).resolve().parent.parent
DEADLINE = time.monotonic() + 470
ON_CPU = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
SMALL = ("train.epochs=2", "train.precision=float32", "severities=[2]", "shift=rotation")
COMPARED = ["nll", "brier", "entropy", "mutual_information"]
STARTED = []


# Each of these runs in a process of its own, so that it has the device and its memory to itself.


def device_name():
    from shiftbench.core import devices

    return devices.device_name()


def methods(folder, short):
    import shiftbench

    chosen = ("method=mc_dropout,ensemble", "network=mlp") if short else ("method=all",)
    rows = shiftbench.run(*chosen, *SMALL, f"results_dir={folder}")
    return rows[["method", "accuracy", *COMPARED]].to_dict("list")


def shifts(file, short):
    import shiftbench
    from shiftbench.api.corruption import generated_shifts

    grey = shiftbench.load_dataset("mnist_small").test.inputs[:48, ..., 0]
    images = np.round(255 * grey.reshape(16, 3, 28, 28).transpose(0, 2, 3, 1)).astype(np.uint8)
    names = ("fog", "rotation") if short else generated_shifts()
    np.savez(file, **{name: shiftbench.corrupt(images, name, 3) for name in names})


def side_by_side():
    """How far five members in one convolution are from each alone, while a sixth holds NaN."""
    import jax

    from shiftbench.core import devices
    from shiftbench.methods.networks.kernels.convolution import Convolve

    devices.on_cpu = lambda: False  # A CPU that stands in for the device takes its kernel too.
    random = np.random.default_rng(0)
    shapes = (32, 16, 16, 16), (3, 3, 16, 16), (32, 16, 16, 16)
    factors = [random.standard_normal((6, *shape), np.float32) for shape in shapes]
    factors[0][5] = np.nan

    def value_and_gradients(images, kernel, gradient):
        value, backward = jax.vjp(Convolve(1, 1), images, kernel)
        return value, *backward(gradient)

    with jax.default_matmul_precision("highest"):
        together = jax.jit(jax.vmap(value_and_gradients))(*factors)
        alone = jax.jit(lambda x: jax.lax.map(lambda y: value_and_gradients(*y), x))(factors)
    pairs = zip(together, alone, strict=True)
    return float(np.max([np.abs(x - y)[:5].max() / np.abs(y[:5]).max() for x, y in pairs]))


def main_job(short):
    import shiftbench

    rows = shiftbench.run("method=ensemble", *(SMALL if short else ()))
    return rows.accuracy[0], peak_bytes()


def network_rate(name, work, short):
    """Member-images a second, once compiled, and the peak memory."""
    import networks

    from shiftbench.core import devices

    shape, examples = (networks.MNIST, 2_560) if name == "lenet" else (networks.CIFAR, 256)
    members = 2 if short else 5
    setting = networks.Setting(name, shape, examples, members, accelerated=not devices.on_cpu())
    return members * setting.examples / seconds(getattr(networks, work)(setting)), peak_bytes()


def corruption_rate(short):
    import shiftbench
    from shiftbench.api.corruption import generated_shifts

    images = np.random.default_rng(0).integers(256, size=(256 if short else 10_000, 32, 32, 3))
    names = [name for name, shift in generated_shifts().items() if shift.suite][
        : 2 if short else None
    ]
    corrupt = functools.partial(shiftbench.corrupt, images.astype(np.uint8))
    taken = sum(seconds(functools.partial(corrupt, name, 3)) for name in names)
    return len(names) * len(images) / taken, peak_bytes()


def seconds(work):
    """Of the second call, since the first compiles."""
    work()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def peak_bytes():
    """Of the accelerator, or else of this process."""
    import jax

    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", host)


# The rest runs in the first process, which never starts JAX.


def start(arguments, environment=None):
    errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
    command, own = [sys.executable, *arguments], os.environ | (environment or {})
    process = subprocess.Popen(command, env=own, text=True, stdout=subprocess.PIPE, stderr=errors)
    STARTED.append(process)
    return process, errors


def answer(started):
    """What a process printed last, as JSON."""
    process, errors = started
    output, _ = process.communicate(timeout=max(0, DEADLINE - time.monotonic()))
    if process.returncode:
        errors.seek(0)
        raise RuntimeError(errors.read()[-3000:])
    return json.loads(output.splitlines()[-1])


def begin(function, *arguments, environment=None):
    return start([__file__, function.__name__, json.dumps(arguments)], environment)


def check_methods(short, device):
    """The same weights must predict alike, and the CPU's own training must come close."""
    own_training = begin(methods, "cpu", short, environment=ON_CPU)
    ours = answer(begin(methods, "device", short, environment=device))
    copytree("device/cache/networks", "same/cache/networks")
    same, own = answer(begin(methods, "same", short, environment=ON_CPU)), answer(own_training)
    names, passed = np.array(ours["method"]), True
    for name in dict.fromkeys(ours["method"]):
        first, second = (np.array([x[y] for y in COMPARED])[:, names == name] for x in (ours, same))
        gap = np.nanmax(np.abs(first - second) / np.fmax(1, np.abs(second)))
        accuracy, cpus = (x["accuracy"][ours["method"].index(name)] for x in (ours, own))
        agrees = gap <= 1e-4 and abs(accuracy - cpus) <= 0.03
        said = f"differs by {gap:.0e}; accuracy {accuracy:.3f}, trained on the CPU {cpus:.3f}"
        passed &= report(
            f"method {name}", agrees and np.isnan(first).sum() == np.isnan(second).sum(), said
        )
    return passed


def check_shifts(short, device):
    """Rounding may move a pixel by a grey level, or a JPEG block by more."""
    for each in [
        begin(shifts, "device.npz", short, environment=device),
        begin(shifts, "cpu.npz", short, environment=ON_CPU),
    ]:
        answer(each)
    ours, cpus = np.load("device.npz"), np.load("cpu.npz")
    shares = {x: np.mean(np.abs(ours[x].astype(int) - cpus[x]) > 1) for x in ours}
    said = "{:.2%} of the values differ by more than a grey level"
    passed = [
        report(f"shift {x}", share <= 0.01, said.format(share)) for x, share in shares.items()
    ]
    return all(passed)


def check_side_by_side(short, device):
    gap = answer(begin(side_by_side))
    return report("members side by side", gap <= 1e-4, f"differ by {gap:.0e} from each alone")


def check_job(short, device):
    began = time.monotonic()
    accuracy, peak = answer(begin(main_job, short))
    said = f"{time.monotonic() - began:.1f} s, accuracy {accuracy:.3f}, {peak / 1e6:,.0f} MB"
    return report("whole job, cold", accuracy >= (0.9 if short else 0.975), said)


def report(name, passed, said):
    print(f"{'ok    ' if passed else 'FAILED'}  {name:<26}{said}", flush=True)
    return bool(passed)


def attempt(name, work, *arguments):
    """What `work` returns, or False once its failure is printed. It leaves no process behind."""
    try:
        return work(*arguments)
    except RuntimeError as error:
        return report(name, False, error)
    finally:
        while STARTED:
            STARTED.pop().kill()


def time_network(name, work, short):
    rate, peak = answer(begin(network_rate, name, work, short))
    print(f"{name} {work}: {rate:,.0f} member-images/s, {peak / 1e6:,.0f} MB")
    return rate


def time_corruptions(short):
    rate, peak = answer(begin(corruption_rate, short))
    whole = f"95 × 10,000 in {950_000 / rate:.1f} s"
    print(f"corruptions: {rate:,.0f} images/s, {whole}, {peak / 1e6:,.0f} MB")
    return rate


def time_pytorch(name, mode, rates, on_cpu):
    command = [CHECKOUT / "speed/torch_baseline.py", name, mode, "10" if on_cpu else "200"]
    peer = answer(start(command, {"CUDA_VISIBLE_DEVICES": ""} if on_cpu else {}))
    for work, key in (("training", "train"), ("prediction", "forward")):
        rate = peer[f"{key}_images_per_s"]
        print(
            f"{name} {work}, PyTorch {mode} on {peer['device']}: "
            f"{rate:,} images/s; ours is {rates[name, work] / rate:.1f}×"
        )


def time_all(short, on_cpu):
    """Whether our own rows ran. PyTorch comes last, since a slow machine may have no time left."""
    names = ("lenet",) if short else ("lenet", "resnet20")
    rates = {
        (name, work): attempt(f"{name} {work}", time_network, name, work, short)
        for name in names
        for work in ("training", "prediction")
    }
    corrupted = attempt("corruptions", time_corruptions, short)
    if not importlib.util.find_spec("torch"):
        print("PyTorch is not installed, so there are no ratios.")
    elif all(rates.values()):
        for mode in ("tuned",) if short else ("tuned", "compiled"):
            for name in names:
                attempt(f"PyTorch {mode}, {name}", time_pytorch, name, mode, rates, on_cpu)
    return all((*rates.values(), corrupted))


def link_checkout(folder):
    """Lay the checkout out as the package that an installation would make of it."""
    (folder / "shiftbench").mkdir()
    parts = [CHECKOUT / name for name in ("configs", "datasets", "methods")]
    for part in (*(CHECKOUT / "bench").iterdir(), *parts):
        (folder / "shiftbench" / part.name).symlink_to(part)
    earlier = [
        str(Path(x).resolve()) for x in os.environ.get("PYTHONPATH", "").split(os.pathsep) if x
    ]
    os.environ["PYTHONPATH"] = os.pathsep.join([str(folder), *earlier])


def main():
    os.environ |= {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
    }
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        link_checkout(Path(folder))
        os.chdir(folder)
        name = answer(begin(device_name))
        on_cpu = name.endswith("cpu")
        short = on_cpu and "--full" not in sys.argv
        device = {"JAX_NUM_CPU_DEVICES": "2"} if on_cpu else {}
        print(f"Device: {name}" + (", so this is the short form" if short else ""))
        checks, passed = (check_side_by_side, check_job, check_shifts, check_methods), []
        try:
            for check in checks:
                passed.append(attempt(check.__name__, check, short, device))
            passed.append(time_all(short, on_cpu))
        except subprocess.TimeoutExpired:
            print("The eight minutes are over, so the rest is neither checked nor timed.")
    return 1 if not all(passed) else 2 if len(passed) < len(checks) else 0


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(main())
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
