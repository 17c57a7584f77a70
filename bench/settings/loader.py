"""The calls to Hydra. A composition takes a tenth of a second, so none is made twice."""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from shiftbench.core.errors import InputError

TEXT = re.compile(r"\+*(results_dir|dataset\.(path|name|target|text|sheet|group|\w+_column))")
TEXTS = re.compile(r"\+*(ood|hold_out|dataset\.(numeric|categorical|drop|shift_values|missing))")
"""The settings that are paths and names, and those that may be lists of them."""

HYDRAS_OWN = re.compile(r"""(^|[\[,])\s*['"]|^(choice|glob|range|sort|shuffle)\(|^(null)?$""")


@dataclasses.dataclass(frozen=True)
class Composed:
    """Hydra's own node, and our settings with their interpolations as written."""

    hydra: DictConfig
    written: dict[str, Any]

    def resolved(self) -> dict[str, Any]:
        values: Any = OmegaConf.to_container(
            OmegaConf.create(self.written), resolve=True, throw_on_missing=True
        )
        return values


Loader = Callable[[tuple[str, ...]], Composed]


@contextlib.contextmanager
def loader(config_dirs: Sequence[Path]) -> Iterator[Loader]:
    """Compose with our configs, and leave a calling Hydra application's state as it was."""
    folders = json.dumps([f"file://{x.resolve()}" for x in config_dirs], ensure_ascii=False)

    @functools.cache
    def compose(job: tuple[str, ...]) -> Composed:
        overrides = [f"hydra.searchpath={folders}", *job]
        whole = hydra.compose("config", overrides, return_hydra_config=True)
        written: Any = OmegaConf.to_container(whole)
        del written["hydra"]
        return Composed(whole.hydra, written)

    def load(job: tuple[str, ...]) -> Composed:
        """Compose a job. A seed chooses no file, so all seeds share one call to Hydra."""
        seeds = [x for x in job if x.startswith("seed=")]
        composed = compose(tuple(x for x in job if x not in seeds))
        seed = parse(seeds[-1]).value() if seeds else composed.written["seed"]
        return Composed(composed.hydra, composed.written | {"seed": seed})

    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_module("shiftbench.configs", version_base="1.3"):
            yield load
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        message = str(error).partition("Config search path:")[0].partition("\n    full_key")[0]
        raise InputError(" ".join(message.split())) from error
    finally:
        GlobalHydra.instance().hydra = callers


@functools.lru_cache(maxsize=2**14)
def parse(argument: str) -> Override:
    try:
        return OverridesParser.create().parse_override(_with_text_quoted(argument))
    except HydraException as error:
        raise InputError(
            f"Cannot read '{argument}'. Settings are KEY=VALUE, as in method=ensemble or "
            "severities=[1,3]. Put a value with spaces or other signs in quotes: KEY=\"'a b'\"."
        ) from error


def _with_text_quoted(argument: str) -> str:
    """Quote paths and names, of which Hydra would read `2024_01` as a number and refuse `a (1)`.

    Commas still divide a sweep or a list. Hydra's quotes, functions and `null` keep their meaning.
    """
    key, _, value = argument.partition("=")
    if HYDRAS_OWN.search(value) or not (TEXT.fullmatch(key) or TEXTS.fullmatch(key)):
        return argument
    if TEXTS.fullmatch(key) and value.startswith("[") and value.endswith("]"):
        return f"{key}=" + re.sub(r"\[([^\[\]]+)\]", lambda items: f"[{_quoted(items[1])}]", value)
    return f"{key}={_quoted(value)}"


def _quoted(items: str) -> str:
    """Each item in quotes. A comma within `${…}`, or in the name of a file, divides nothing."""
    is_file = "," in items and len(items) < 256 and Path(items).exists()
    parts = [items] if is_file else re.split(r",(?![^{]*\})", items)
    return ",".join(QuotedString(part.strip(), Quote.single).with_quotes() for part in parts)
