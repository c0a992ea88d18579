"""Hugging Face repo ids: telling one from a path, and fetching just the files of its checkpoint."""

import errno
import glob
import json
import os
import posixpath
import re
from fnmatch import fnmatchcase
from typing import Any

from headrace._native import HeadraceError
from headrace._text import printable

_SCHEME = "hf://"
_NOT_HERE = "No such file or folder, so it was taken for a Hugging Face repo id"
_NAME = re.compile(r"\w([\w.-]{0,94}\w)?", re.ASCII)
_SUFFIXES = (".safetensors", ".gguf", ".json", ".bin", ".pt", ".pth", ".ckpt")
_INDEXES = ("*.safetensors.index.json", "*.safetensors.index.*.json")
_PLAIN = (*_INDEXES, "*.safetensors", "*.gguf")
_VARIANT = re.compile(r"(.*)\.safetensors\.index\..*\.json|(.*)\.[^.]*\.safetensors")
_SHARD = "*[0-9]-of-[0-9]*.safetensors"
_GGUF_PART = re.compile(r"-\d{5}(-of-\d{5}\.gguf)$", re.IGNORECASE)
_WEIGHTS_KEY = "transformers_weights"
_TRANSFORMERS = ("model.safetensors", "model.safetensors.index.json")
_DIFFUSERS = ("diffusion_pytorch_model.safetensors.index.json", "diffusion_pytorch_model.safetensors")


def _split(path: str) -> tuple[str, str] | None:
    """The repo id and the path within it, or None if `path` can only be a local one."""
    if path.startswith(_SCHEME):
        parts = path.removeprefix(_SCHEME).rstrip("/").split("/")
    else:
        parts = path.split("/")
        if os.path.lexists(parts[0]) or any(part.endswith(_SUFFIXES) for part in parts[:2]):
            return None
    if all(_NAME.fullmatch(part) for part in parts[:2]) and not any(part in ("", ".", "..") for part in parts):
        return "/".join(parts[:2]), "/".join(parts[2:])
    if path.startswith(_SCHEME):
        form = f"A repo is named as {_SCHEME}owner/name or {_SCHEME}owner/name/path, and its revision by revision="
        raise FileNotFoundError(errno.ENOENT, form, path)
    return None


def _is_index(name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in _INDEXES)


def _any_case(names: list[str], lower: str) -> str | None:
    """The only one whose last component is `lower` but for its case."""
    found = [name for name in names if posixpath.basename(name).lower() == lower]
    return found[0] if len(found) == 1 else None


def _either(names: list[str], usual: tuple[str, str]) -> str | None:
    exact = [name for wanted in usual for name in names if posixpath.basename(name) == wanted]
    return exact[0] if exact else _any_case(names, usual[0]) or _any_case(names, usual[1])


def _is_shard(name: str) -> bool:
    return fnmatchcase(posixpath.basename(name).lower(), _SHARD)


def _candidates(names: list[str]) -> list[str]:
    """The indexes, or else the safetensors files, or else the first part of each GGUF model."""
    return (
        [name for name in names if _is_index(name)]
        or [name for name in names if name.lower().endswith(".safetensors")]
        or sorted({_GGUF_PART.sub(r"-00001\1", name) for name in names if name.lower().endswith(".gguf")})
    )


def _prefer_full_weights(names: list[str], name: str) -> str:
    variant = _VARIANT.fullmatch(posixpath.basename(name).lower())
    if not variant:
        return name
    single = f"{variant[1] or variant[2]}.safetensors"
    return _any_case(names, single) or _any_case(names, f"{single}.index.json") or name


def _listed_shards(index: str) -> set[str]:
    """Empty for a bad index. The library says what is wrong with it when it opens it."""
    try:
        with open(index, "rb") as file:
            shards = json.load(file).get("weight_map")
    except (ValueError, AttributeError, RecursionError):
        return set()
    return {str(shard) for shard in shards.values()} if isinstance(shards, dict) else set()


def _named_weights(config: str) -> str | None:
    """The file that a config.json names. Damage is an error only where it could have us take the wrong file."""
    with open(config, "rb") as file:
        text = file.read()
    try:
        name = json.loads(text).get(_WEIGHTS_KEY)
    except (ValueError, AttributeError, RecursionError) as error:
        if _WEIGHTS_KEY.encode() not in text:
            return None
        raise HeadraceError(f"{printable(config)}: it has {_WEIGHTS_KEY} but is not a valid JSON object") from error
    if name is None:
        return None
    if not isinstance(name, str) or name.startswith("/") or ".." in name.split("/") or posixpath.normpath(name) == ".":
        raise HeadraceError(f"{printable(config)}: its {_WEIGHTS_KEY}, {name!r}, is not a file within its folder")
    return posixpath.normpath(name)


class _Repo:
    _holder = "The repo"

    def __init__(self, hub: Any, repo: str, revision: str | None) -> None:
        self._hub, self._repo, self._revision = hub, repo, revision
        self.files: list[str] = hub.list_repo_files(repo, revision=revision)

    def fetch(self, name: str) -> str:
        return str(self._hub.hf_hub_download(self._repo, name, revision=self._revision))

    def choose(self, folder: str) -> str:
        """The checkpoint in a folder, by the rules for a local one."""
        here = [name for name in self.files if posixpath.dirname(name) == folder]
        here = [name for name in here if not posixpath.basename(name).startswith(".")]
        config = posixpath.join(folder, "config.json")
        if config in here and (named := _named_weights(self.fetch(config))):
            named = posixpath.join(folder, named)
            if named not in self.files:
                lack = f"{self._holder} lacks the file that {_WEIGHTS_KEY} names in config.json"
                raise FileNotFoundError(errno.ENOENT, lack, f"{self._repo}/{named}")
            return named
        plain = _candidates([name for name in here if any(fnmatchcase(name, pattern) for pattern in _PLAIN)])
        only = plain[0] if len(plain) == 1 and not _is_shard(plain[0]) else None
        usual = _either(here, _TRANSFORMERS) or (None if only and _is_index(only) else _either(here, _DIFFUSERS))
        if usual:
            return usual
        if only:
            return _prefer_full_weights(here, only)
        where = posixpath.join(self._repo, folder).rstrip("/")
        choices = _candidates(here)
        whole = [name for name in choices if not _is_shard(name)]
        if whole != choices:
            others = f"{whole}, which can be named, and " if whole else ""
            lack = f"{self._holder} has {others}numbered shards without their index at"
            raise FileNotFoundError(errno.ENOENT, lack, where)
        if len(choices) > 1:
            advice = f"so add one of these to {self._repo}/: {choices}"
            raise HeadraceError(f"{printable(where)} holds several checkpoints, {advice}")
        if not choices:
            lack = f"{self._holder} has no safetensors file, shard index or GGUF file at"
            raise FileNotFoundError(errno.ENOENT, lack, where)
        return _prefer_full_weights(here, choices[0])

    def companions(self, name: str) -> list[str]:
        """The other files that a checkpoint is made of."""
        if _is_index(name):
            listed = _listed_shards(self.fetch(name))
            wanted = {posixpath.normpath(posixpath.join(posixpath.dirname(name), shard)) for shard in listed}
            return [file for file in self.files if file in wanted]
        model = _GGUF_PART.sub(r"\1", name)
        return [file for file in self.files if file != name and _GGUF_PART.sub(r"\1", file) == model]

    def download(self, within: str, single_file: bool) -> str:
        name = within if within in self.files else self.choose(within)
        if single_file and (_is_index(name) or name.lower().endswith(".gguf")):
            raise HeadraceError(f"{self._repo}/{printable(name)} is not one safetensors file: headrace.load takes it")
        others = self.companions(name)
        if not others:
            return self.fetch(name)
        patterns = [glob.escape(file) for file in (name, *others)]
        return os.path.join(
            self._hub.snapshot_download(self._repo, revision=self._revision, allow_patterns=patterns), name
        )


class _CachedRepo(_Repo):
    """What earlier downloads left, for when the hub cannot be asked."""

    _holder = "The hub was not reached, and its cache"

    def __init__(self, hub: Any, repo: str, revision: str | None) -> None:
        self._repo = repo
        self._root: str = hub.snapshot_download(repo, revision=revision, local_files_only=True, allow_patterns=[])
        self.files = sorted(glob.glob("**/*.*", root_dir=self._root, recursive=True))

    def fetch(self, name: str) -> str:
        return os.path.join(self._root, name)

    def companions(self, name: str) -> list[str]:
        return []


def _absent(path: str, cause: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, f"No such file or folder, and as a Hugging Face repo id {cause}", path)


def _open_repo(path: str, repo: str, revision: str | None) -> _Repo:
    try:
        import huggingface_hub as hub
    except ImportError:
        raise _absent(path, 'it needs "pip install huggingface_hub"') from None
    try:
        return _Repo(hub, repo, revision)
    except Exception as error:  # which kinds, depends on the HTTP client of the installed version
        failure = error
    try:
        return _CachedRepo(hub, repo, revision)
    except (OSError, ValueError):
        refused = getattr(getattr(failure, "response", None), "status_code", None) in (401, 403, 404)
        unknown = "it is unknown" if revision is None else f"it has no revision {revision!r}, is unknown"
        cause = f"{unknown} or needs a login" if refused else "it is not cached, and the hub was not reached"
        raise _absent(path, cause) from failure


def resolve(path: str | os.PathLike[str], revision: str | None = None, single_file: bool = False) -> str:
    """A local path for `path`, which is downloaded if it is a string that names a repo and nothing here."""
    if revision is not None and not isinstance(revision, str):
        raise TypeError(f"revision must be a str, not {type(revision).__name__}")
    place = _split(path) if isinstance(path, str) and not os.path.lexists(path) else None
    if place is None:
        return os.fspath(path)
    repo, within = place
    given = os.fspath(path)
    source = _open_repo(given, repo, revision)
    try:
        return source.download(within, single_file)
    except FileNotFoundError as error:
        if given.startswith(_SCHEME) or not error.strerror:
            raise
        raise FileNotFoundError(errno.ENOENT, f"{_NOT_HERE}. {error.strerror}", error.filename) from None
