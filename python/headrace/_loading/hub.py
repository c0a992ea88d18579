"""`hf://` addresses: fetching just the files of the checkpoint that the library chooses in a Hugging Face repo."""

import contextlib
import errno
import json
import os
import re
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from headrace import _imports, _native
from headrace._text import printable

_SCHEME = "hf://"
_NAME = r"\w(?:[\w.-]{0,94}\w)?"
_ADDRESS = re.compile(rf"(?:models/)?({_NAME}(?:/{_NAME})?)(?:@(refs/pr/\d+|[^/]+))?(?:/(.*))?", re.ASCII)
_FORM = f"A model's address is {_SCHEME}owner/name[@revision][/path]"
_COMMIT = re.compile(r"[0-9a-f]{40}")

# How long the hub has to answer, in seconds: before the cache is tried, and in all.
_CACHE_WAIT = 3
_LONGEST_WAIT = 15


class _Address(NamedTuple):
    repo: str
    revision: str
    within: str


def _is_plain(path: str) -> bool:
    return "\\" not in path and not {"", ".", ".."} & set(path.split("/"))


def _parse(address: str, revision: str | None) -> _Address:
    rest = address.removeprefix(_SCHEME).rstrip("/")
    match = _ADDRESS.fullmatch(rest)
    if not match or not _is_plain(rest) or rest.startswith(("datasets/", "spaces/", "buckets/")):
        raise FileNotFoundError(errno.ENOENT, _FORM, address)
    named = unquote(match[2]) if match[2] else None
    if named and revision and named != revision:
        raise ValueError(f"{printable(address)} names one revision, and revision={revision!r} another")
    revision = named or revision or "main"
    if not _is_plain(revision):
        raise ValueError(f"{revision!r} is no branch, tag or commit")
    return _Address(match[1], revision, match[3] or "")


def _write_aside(path: Path, text: str) -> None:
    """A cache that is full or read-only does not fail the load."""
    draft = path.with_name(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class _Repo:
    def __init__(self, hub: Any, address: _Address, single_file: bool) -> None:
        self._hub, self._address, self._single_file = hub, address, single_file
        self._name = _SCHEME + address.repo
        self._folder = Path(hub.constants.HF_HUB_CACHE, "--".join(["models", *address.repo.split("/")]))
        self._ref = self._folder / "refs" / address.revision

    def ask(self) -> Future[Any]:
        """On a thread of its own, since no timeout of the client covers a name's look-up or a reply that trickles."""
        answer: Future[Any] = Future()

        def run() -> None:
            try:
                repo, revision, _ = self._address
                answer.set_result(self._hub.model_info(repo, revision=revision, timeout=_LONGEST_WAIT))
            except Exception as error:  # which kinds, depends on the HTTP client of the installed version
                answer.set_exception(error)

        threading.Thread(target=run, name="headrace-hub", daemon=True).start()
        return answer

    def _record(self, commit: str) -> Path:
        """Holds a commit's listing, which the choice needs when the hub is down."""
        return self._folder / ".headrace" / f"{commit}.json"

    def _choose(self, names: list[str] | None, fetch: Callable[[str], str | None]) -> list[str]:
        def locate(name: str) -> bytes | None:
            path = fetch(name)
            return None if path is None else os.fsencode(path)

        files = _native.choose_files(self._name, None if names is None else tuple(names), self._address.within, locate)
        if self._single_file and (len(files) > 1 or files[0].lower().endswith(".gguf")):
            raise _native.HeadraceError(
                f"{self._name}/{printable(files[0])} is not one safetensors file: headrace.load takes it"
            )
        return files

    def download(self, info: Any) -> str:
        """Every file is of the commit that the hub named, and the revision leads there once all have arrived."""
        commit, names = str(info.sha), [sibling.rfilename for sibling in info.siblings]
        if not _COMMIT.fullmatch(commit):
            raise _native.HeadraceError(f"{self._name}: the hub gave {commit!r} as its commit")

        def fetch(name: str) -> str:
            return str(self._hub.hf_hub_download(self._address.repo, name, revision=commit))

        first, *others = self._choose(names, fetch)
        path = fetch(first)
        pool = ThreadPoolExecutor(8)
        try:
            list(pool.map(fetch, others))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if not self._record(commit).exists():
            _write_aside(self._record(commit), json.dumps(names))
        if self._cached_commit() != commit:
            _write_aside(self._ref, commit)
        return path

    def _cached_commit(self) -> str | None:
        if _COMMIT.fullmatch(self._address.revision):
            return self._address.revision
        with contextlib.suppress(OSError, ValueError):
            return self._ref.read_text().strip()
        return None

    def _cached_names(self, commit: str) -> list[str] | None:
        """Never those of the files that happen to be cached, among which a variant could pass for the model."""
        with contextlib.suppress(OSError, ValueError):
            return list(json.loads(self._record(commit).read_text()))
        with contextlib.suppress(Exception):  # huggingface_hub has kept listings of its own since version 2
            return [file.path for file in self._hub.get_cached_repo_tree(self._address.repo, revision=commit)]
        return None

    def from_cache(self) -> str:
        """The checkpoint that the hub's listing would give. LookupError if the cache cannot give that one."""
        commit = self._cached_commit()
        if not commit:
            raise LookupError("it is not cached")

        def find(name: str) -> str | None:
            path = self._hub.try_to_load_from_cache(self._address.repo, name, revision=commit)
            if path is None:
                raise LookupError(f"the cache lacks {printable(name)}")
            return path if isinstance(path, str) else None  # the hub has said that there is no such file

        files = self._choose(self._cached_names(commit), find)
        paths = [find(name) for name in files]
        if None in paths:
            raise LookupError(f"it has no {printable(files[paths.index(None)])}")
        return str(paths[0])


def _fetch(address: str, revision: str | None, single_file: bool) -> str:
    parsed = _parse(address, revision)
    try:
        with _imports.importing:
            import huggingface_hub
            import huggingface_hub.hf_api  # which it would import on first use
    except ImportError:
        raise FileNotFoundError(errno.ENOENT, 'The address needs "pip install huggingface_hub"', address) from None
    repo = _Repo(huggingface_hub, parsed, single_file)
    answer = repo.ask()
    if wait([answer], _CACHE_WAIT).not_done:
        with contextlib.suppress(LookupError, FileNotFoundError, _native.HeadraceError):
            return repo.from_cache()
        wait([answer], _LONGEST_WAIT - _CACHE_WAIT)
    failure = answer.exception() if answer.done() else TimeoutError(f"no answer in {_LONGEST_WAIT} s")
    if failure is None:
        return repo.download(answer.result())
    try:
        return repo.from_cache()
    except LookupError as lack:
        cause = f"The hub was not reached, and {lack}"
    if getattr(getattr(failure, "response", None), "status_code", None) in (401, 403, 404):
        cause = f"The repo is unknown, needs a login or has no revision {parsed.revision!r}"
    raise FileNotFoundError(errno.ENOENT, cause, address) from failure


def resolve(path: str | os.PathLike[str], revision: str | None = None, single_file: bool = False) -> str:
    """A local path for `path`. Only an `hf://` address is downloaded, and nothing else reaches the network."""
    if revision is not None and not isinstance(revision, str):
        raise TypeError(f"revision must be a str, not {type(revision).__name__}")
    given = os.fspath(path)
    if not isinstance(path, str):
        return given
    if given.startswith(_SCHEME):
        return _fetch(given, revision, single_file)
    match = _ADDRESS.fullmatch(given)
    is_file = match and match[1].endswith((".safetensors", ".gguf", ".json"))
    if match and not is_file and not os.path.lexists(given.partition("/")[0]):
        advice = f"No such file or directory (for a repo on the Hugging Face hub, pass {_SCHEME + given!r})"
        raise FileNotFoundError(errno.ENOENT, advice, given)
    return given
