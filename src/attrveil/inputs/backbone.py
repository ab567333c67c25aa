"""Which frozen model embeds images or texts, and how they are prepared for it.

Its files are pinned to one revision, and loaded without running their code.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attrveil.core.atomic import file_sha256
from attrveil.core.errors import InputError, require, unknown_name
from attrveil.core.runtime import progress

DEFAULT_BACKBONES = {
    "images": "facebook/dinov2-small",
    "text": "sentence-transformers/all-MiniLM-L6-v2",
}
# A quarter of the patches of the model's own 224 pixels, which makes it practical on a CPU.
DEFAULT_IMAGE_SIZE = 112
POOLINGS = ("mean", "cls")
INPUT_SIZES = {"images": (16, 1_024), "text": (4, 8_192)}

# Raise this with any change that alters the vectors: it retires cache entries and saved models.
PREPROCESSING_VERSION = 1
# ViT-MAE alone has had a second one: under the first, it masked patches at random.
UNMASKED_VERSION = 2

_LOCAL = "sha256:"  # starts the revision of a local folder; a hub revision is a commit
_FILES = ("*.json", "*.txt", "*.model", "model*.safetensors")


@dataclass(frozen=True)
class BackboneOptions:
    """What the user asked for. None leaves a setting at its default."""

    backbone: str | None = None  # a hub name, a local folder, or "none" to learn from pixels
    input_size: int | None = None  # an image's side in pixels, or the most tokens of a text
    pooling: str | None = None


@dataclass(frozen=True)
class Backbone:
    """Everything that decides which vector an image or a text becomes."""

    inputs: str  # "images" or "text"
    name: str
    revision: str
    input_size: int | None  # None follows the preprocessing files of this revision
    pooling: str
    preprocessing_version: int = PREPROCESSING_VERSION

    def __post_init__(self) -> None:
        if self.preprocessing_version not in (PREPROCESSING_VERSION, UNMASKED_VERSION):
            raise InputError(
                "This model was fitted by a version of attrveil that prepared its inputs "
                "differently. Use that version, or fit again."
            )


def choose_backbone(inputs: str, options: BackboneOptions) -> Backbone:
    """Fill in the defaults and pin the revision."""
    name = options.backbone or DEFAULT_BACKBONES[inputs]
    pooling = options.pooling or "mean"
    if pooling not in POOLINGS:
        raise unknown_name("pooling", pooling, POOLINGS)
    size = options.input_size
    if size is not None:
        check_input_size(inputs, size)
    elif inputs == "images" and name == DEFAULT_BACKBONES["images"]:
        size = DEFAULT_IMAGE_SIZE
    name, revision, folder = pin(name)
    masks = read_settings(folder, "config.json").get("model_type") == "vit_mae"
    version = UNMASKED_VERSION if masks else PREPROCESSING_VERSION
    return Backbone(inputs, name, revision, size, pooling, version)


def check_input_size(inputs: str, size: int) -> None:
    low, high = INPUT_SIZES[inputs]
    if not low <= size <= high:
        unit = "pixels" if inputs == "images" else "tokens"
        raise InputError(f"--input-size is {size}. Choose from {low} to {high:,} {unit}.")


def pin(name: str) -> tuple[str, str, Path]:
    """The name to record, today's revision, and its folder, which may lack the weights as yet."""
    if Path(name).is_dir():
        folder = Path(name).resolve()
        return str(folder), _content_hash(folder), folder
    hub = require("huggingface_hub", "backbones")
    try:
        folder = Path(hub.hf_hub_download(name, "config.json")).parent
        return name, folder.name, folder
    except Exception as error:  # the hub client's errors share no base class
        raise InputError(
            f"The backbone '{name}' is neither a local folder nor a model that can be fetched from "
            f"the Hugging Face hub ({first_line(error)}). Check the name and the connection, or "
            "pass --backbone a folder that holds the model."
        ) from error


def fetch(name: str, revision: str) -> Path:
    """A folder that holds exactly this revision."""
    if revision.startswith(_LOCAL):
        if not Path(name).is_dir() or _content_hash(Path(name)) != revision:
            raise InputError(
                f"The backbone folder {name} is missing, or its files have changed since the model "
                "was fitted. Put the original files back there, or fit again."
            )
        return Path(name)
    hub = require("huggingface_hub", "backbones")
    try:
        with _quiet(), progress(f"Fetching {name}", 1) as advance:
            folder = hub.snapshot_download(name, revision=revision, allow_patterns=list(_FILES))
            advance(1)
        return Path(folder)
    except Exception as error:
        raise InputError(
            f"Revision {revision} of the backbone '{name}' cannot be fetched "
            f"({first_line(error)}), and another revision would give other vectors. "
            "Check the connection, or fit again."
        ) from error


def load_part(loader: str, folder: Path, **options: Any) -> Any:
    """Call one of transformers' Auto classes on a folder, with the model's own code refused."""
    auto = getattr(require("transformers", "backbones"), loader)
    try:
        with _quiet():
            return auto.from_pretrained(
                folder, trust_remote_code=False, local_files_only=True, **options
            )
    except Exception as error:  # a damaged file surfaces as whatever its parser raises
        raise InputError(
            f"The backbone in {folder} cannot be loaded ({first_line(error)}). Choose a model "
            "for this kind of input that has safetensors weights and needs no code of its own."
        ) from error


def read_settings(folder: Path, name: str) -> dict[str, Any]:
    """One of a checkpoint's JSON files, which may be absent."""
    file = folder / name
    try:
        return dict(json.loads(file.read_bytes())) if file.is_file() else {}
    except (TypeError, ValueError) as error:
        raise InputError(f"The backbone's {file} is damaged. Fetch or save it again.") from error


def _content_hash(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise InputError(
            f"The backbone folder {folder} has no config.json. "
            "Name a folder that transformers' save_pretrained wrote."
        )
    digest = hashlib.sha256()
    for file in sorted({file for pattern in _FILES for file in folder.glob(pattern)}):
        digest.update(file.name.encode() + bytes.fromhex(file_sha256(file)))
    return _LOCAL + digest.hexdigest()


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the libraries' own progress bars, and the report on unused task heads."""
    logging = require("transformers.utils.logging", "backbones")
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
