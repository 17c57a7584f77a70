import os
import shutil
import subprocess
import sys
import zipfile

from shiftbench.settings.options import GROUPS, options_of

FOLDERS = {"bench": "", "configs": "configs/", "datasets": "datasets/", "methods": "methods/"}


def test_the_wheel_holds_every_source_config_and_data_file(checkout, tmp_path):
    for folder in FOLDERS:
        shutil.copytree(
            checkout / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(checkout / file, tmp_path)
    expected = {
        f"shiftbench/{installed}{file.relative_to(tmp_path / folder).as_posix()}"
        for folder, installed in FOLDERS.items()
        for file in (tmp_path / folder).rglob("*")
        if file.is_file()
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if "dist-info" not in name} == expected


def test_the_lock_holds_no_addresses(checkout):
    assert "://" not in (checkout / "constraints.txt").read_text()


def test_light_commands_do_not_import_jax(tmp_path):
    program = """
import sys, shiftbench, shiftbench.cli.main
shiftbench.score(labels=[0], probs=[[0.5, 0.5]])
shiftbench.cli.main.main(["list"])
shiftbench.cli.main.main(["compare"])
shiftbench.cli.main.main(["run", "--show"])
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True)


def test_list_describes_every_option_within_100_columns(command):
    lines = command("list")[1].splitlines()
    assert len(lines) == sum(len(options_of(group)) for group in (*GROUPS, "study"))
    assert all(len(line) <= 100 and len(line.split()) > 3 for line in lines)
    assert "mc_dropout" in [line.split()[0] for line in command("list", "method")[1].splitlines()]


def test_the_library_leaves_its_callers_process_alone(tmp_path):
    program = """
import gc, os, signal, sys, warnings
import jax, scipy.optimize, sklearn.datasets, shiftbench

def state():
    handlers = [signal.getsignal(x) for x in (signal.SIGINT, signal.SIGTERM)]
    collector = gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()
    variables = {name: x for name, x in os.environ.items() if name.startswith(("JAX", "XLA"))}
    own = dict(jax.config.values), variables, list(sys.path), warnings.showwarning
    return handlers, collector, own

before = state()
shiftbench.run("dataset=breast_cancer", "train.epochs=1", "shift=none", config_dir=".")
shiftbench.score(labels=[0], probs=[[0.5, 0.5]])
assert state() == before
"""
    plain = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, env=plain)
