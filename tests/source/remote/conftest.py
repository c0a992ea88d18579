import os

import huggingface_hub.constants
import huggingface_hub.hf_api
import pytest
from remote_support import Hub, Web

from headrace._loading import credentials


def point_hub_at(endpoint, cache, monkeypatch):
    constants = huggingface_hub.constants
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(cache.parent / "home" / "token"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)


@pytest.fixture
def web(tmp_path, monkeypatch):
    """A web server, to which every endpoint leads. The user's own settings and credentials are out of reach."""
    for name in os.environ:
        if name.startswith(("AWS_", "HF_", "HUGGING", "GOOGLE_", "CLOUDSDK_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with Web() as server:
        point_hub_at(server.url, tmp_path / "cache", monkeypatch)
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": server.url,
            "AWS_CONFIG_FILE": tmp_path / "aws-config",
            "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "aws-credentials",
            "BOTO_CONFIG": tmp_path / "boto",
            "STORAGE_EMULATOR_HOST": server.url,
            "GOOGLE_OAUTH_ACCESS_TOKEN": "google-token",
            "HF_HOME": tmp_path / "home",
            "CUDA_VISIBLE_DEVICES": "-1",
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.chdir(tmp_path)
        yield server


@pytest.fixture
def hub(web, tmp_path, monkeypatch):
    with Hub(cdn=web) as server:
        point_hub_at(server.url, tmp_path / "cache", monkeypatch)
        yield server


@pytest.fixture(params=["libraries", "variables"])
def signer(request, monkeypatch):
    """Credentials come from botocore and huggingface_hub, or as in C from the variables."""
    if request.param == "variables":
        monkeypatch.setattr(credentials, "_installed", lambda *names: [])
    return request.param
