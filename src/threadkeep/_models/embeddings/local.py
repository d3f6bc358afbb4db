"""ONNX models that run in this process, through fastembed."""

import json
import os
from pathlib import Path
from typing import Any

from threadkeep._base.checks import needs
from threadkeep._models.embeddings.source import RefusedError, Source, calls
from threadkeep.errors import ModelError

_USUAL_FILES = ("onnx/model.onnx", "model.onnx")
_POOLING_FILE = "1_Pooling/config.json"


class LocalSource(Source):
    calls_at_once = 1

    def __init__(self, repo: str) -> None:
        with needs("local"):
            import fastembed  # noqa: F401
        self.name, self.loaded = f"local:{repo}", False
        self._repo = repo
        self._model: Any = None

    def embed(self, texts: list[str], *, query: bool) -> Any:
        model = self._model or self._load()
        with calls.delaying_exit():
            try:
                return list(model.query_embed(texts) if query else model.passage_embed(texts))
            except Exception as error:  # onnxruntime and tokenizers raise the base class.
                raise RefusedError(f"The embedder {self.name} failed: {error}") from error

    def close(self) -> None:
        self._model = None

    def _load(self) -> Any:
        with calls.loading:
            try:
                self._model = self._model or _open(self._repo)
            except Exception as error:  # The hub, fastembed and onnxruntime share no base class.
                reason = " ".join(str(error).split())[:300].rstrip(".")
                raise ModelError(
                    f"Cannot load the embedder {self.name} ({reason}): "
                    "name a folder with an ONNX model, or such a repo on a hub that can be reached."
                ) from error
            self.loaded = True
            return self._model


def _open(repo: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub.constants import HF_HUB_CACHE

    known = {model["model"].lower() for model in TextEmbedding.list_supported_models()}
    cache = os.environ.get("FASTEMBED_CACHE_PATH", HF_HUB_CACHE)  # Its own default is a temporary folder.
    name, path = repo, None
    if repo.lower() not in known:
        folder, file = _files(repo)
        name, path = f"threadkeep:{folder}", str(folder)  # No later `repo` can be mistaken for this name.
        if name.lower() not in known:
            pooling = PoolingType[_pooling(folder)]
            TextEmbedding.add_custom_model(name, pooling, True, ModelSource(hf=repo), dim=0, model_file=file)
    model = TextEmbedding(name, cache_dir=cache, specific_model_path=path, lazy_load=True)
    with calls.delaying_exit():  # For the loading, which the first text brings about, but not for the download.
        list(model.embed("Hi"))
    return model


def _files(repo: str) -> tuple[Path, str]:
    """The model's folder, downloaded if need be, and the ONNX file in it."""
    from huggingface_hub import list_repo_files, snapshot_download, try_to_load_from_cache

    if (folder := Path(repo).expanduser().absolute()).is_dir():
        return folder, _choose([path.relative_to(folder).as_posix() for path in folder.rglob("*.onnx")])
    if isinstance(cached := try_to_load_from_cache(repo, "tokenizer.json"), str):
        folder = Path(cached).parent
        for file in _USUAL_FILES:
            if (folder / file).exists():
                return folder, file
    file = _choose(list_repo_files(repo))
    # The ONNX file comes last, so that finding it in the cache means that the rest is there.
    snapshot_download(repo, allow_patterns=["*.json", f"{file}?*"])
    return Path(snapshot_download(repo, allow_patterns=[file])), file


def _choose(files: list[str]) -> str:
    found = [file for file in _USUAL_FILES if file in files] or sorted(file for file in files if file.endswith(".onnx"))
    if not found:
        raise FileNotFoundError("it has no .onnx file")
    return found[0]


def _pooling(folder: Path) -> str:
    """How token vectors become one. An export that does not say follows the model that it was made from."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    path = folder / _POOLING_FILE
    if not path.exists():
        try:
            origin = json.loads((folder / "config.json").read_bytes())["_name_or_path"]
            cached = try_to_load_from_cache(origin, _POOLING_FILE)
            path = Path(cached if isinstance(cached, str) else hf_hub_download(origin, _POOLING_FILE))
        except (KeyError, OSError, ValueError):
            return "MEAN"
    settings = json.loads(path.read_bytes())
    for mode, pooling in (("cls_token", "CLS"), ("lasttoken", "LAST_TOKEN")):
        if settings.get(f"pooling_mode_{mode}") or settings.get("pooling_mode") == mode.removesuffix("_token"):
            return pooling
    return "MEAN"
