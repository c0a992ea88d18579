"""A real S3 server on loopback, which checks signatures: SeaweedFS."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session

KEY, SECRET = "reader", "se/cr+et-of-the-reader"
PACKAGES = ["seaweedfs=4.18", "s5cmd=2.3.0"]


def find(program):
    """On the path, or else installed once into the user's cache. None where there is no micromamba to do that."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "headrace", "+".join(PACKAGES))
    found = shutil.which(program) or shutil.which(program, path=prefix / "bin")
    if found or not shutil.which("micromamba"):
        return found
    subprocess.run(["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", *PACKAGES], check=True)
    return str(prefix / "bin" / program)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def client(endpoint, tries=5):
    """SeaweedFS fails an upload now and then while it starts."""
    config = botocore.config.Config(
        proxies={}, retries={"total_max_attempts": tries}, request_checksum_calculation="when_required"
    )
    return botocore.session.get_session().create_client(
        "s3", "us-east-1", endpoint_url=endpoint, aws_access_key_id=KEY, aws_secret_access_key=SECRET, config=config
    )


@contextlib.contextmanager
def serving(weed, folder, bucket):
    """Gives its endpoint, once `bucket` takes objects."""
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(flags))
    command = [weed, "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=2048", "-volume.max=64"]
    command += [f"-s3.config={folder}/s3.json", f"-filer.localSocket={folder}/f", f"-s3.localSocket={folder}/s"]
    command += [f"{flag}={port}" for flag, port in zip(flags, ports, strict=True)]
    endpoint = f"http://127.0.0.1:{ports[0]}"
    with open(folder / "log", "w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            s3, deadline = client(endpoint, tries=1), time.monotonic() + 120
            while True:
                try:
                    with contextlib.suppress(s3.exceptions.BucketAlreadyOwnedByYou, s3.exceptions.BucketAlreadyExists):
                        s3.create_bucket(Bucket=bucket)
                    s3.put_object(Bucket=bucket, Key="ready", Body=bytes(4096))
                    break
                except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                    assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()[-3000:]
                    time.sleep(0.1)
            yield endpoint
        finally:
            server.kill()
