"""Credentials and endpoints for an address, from the service's own library where that is installed.

Without that library, the C library reads the standard variables by itself.
"""

import importlib
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from headrace import _imports

_READ_ONLY = "https://www.googleapis.com/auth/devstorage.read_only"


class Access(NamedTuple):
    """The fields of hr_remote_options. None leaves one to the variables."""

    authorize: Callable[[str, str], str] | None = None
    """From a URL and a region, to that URL presigned or to a bearer token. Any thread calls it."""
    endpoint: str | None = None
    region: str | None = None
    ca_bundle: str | None = None
    hub_cache: str | None = None
    hub_offline: bool = False


def _installed(*names: str) -> list[Any]:
    try:
        with _imports.importing:
            return [importlib.import_module(name) for name in names]
    except ImportError:
        return []


def _for_hub() -> Access:
    if not (modules := _installed("huggingface_hub.constants", "huggingface_hub.utils")):
        return Access()
    constants, utils = modules
    return Access(
        lambda url, region: "" if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else utils.get_token() or "",
        constants.ENDPOINT,
        hub_cache=str(constants.HF_HUB_CACHE),
        hub_offline=constants.HF_HUB_OFFLINE,
    )


def _for_s3() -> Access:
    names = "botocore.session", "botocore.auth", "botocore.awsrequest", "botocore.configprovider"
    if not (modules := _installed(*names)):
        return Access()
    sessions, auth, requests, config = modules
    session = sessions.get_session()
    credentials = session.get_credentials()

    def presign(url: str, region: str) -> str:
        request = requests.AWSRequest("GET", url)
        auth.S3SigV4QueryAuth(credentials.get_frozen_credentials(), "s3", region).add_auth(request)
        return str(request.url)

    if credentials:
        credentials.get_frozen_credentials()  # so that an expired login raises botocore's own advice
    endpoints = getattr(config, "ConfiguredEndpointProvider", None)  # since botocore 1.31
    endpoint = endpoints and endpoints(session.full_config, session.get_scoped_config(), "s3").provide()
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    return Access(presign if credentials else None, endpoint, region, session.get_config_variable("ca_bundle"))


def _for_gs() -> Access:
    names = "google.auth", "google.auth.exceptions", "google.auth.transport.requests"
    overridden = any(map(os.environ.get, ["GOOGLE_OAUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN"]))
    if overridden or not (modules := _installed(*names)):
        return Access()
    auth, exceptions, transport = modules
    try:
        credentials, _ = auth.default(scopes=[_READ_ONLY])
    except exceptions.DefaultCredentialsError:
        return Access()
    renewing = threading.Lock()

    def token(url: str, region: str) -> str:
        with renewing:
            if not credentials.valid:
                credentials.refresh(transport.Request())
            return str(credentials.token)

    return Access(token)


def access_to(address: str) -> Access:
    finder = {"hf": _for_hub, "s3": _for_s3, "gs": _for_gs}.get(address.partition(":")[0].lower())
    return finder() if finder else Access()
