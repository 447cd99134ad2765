"""moto's S3 on loopback. As a command, it stands in for `aws s3 sync FOLDER`."""

import hashlib
import os
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import boto3

NAME = "shop"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def serving():
    """Gives the address of an empty S3."""
    from moto.server import ThreadedMotoServer  # slow to import, and the command has no use for it

    s3 = ThreadedMotoServer("127.0.0.1", 0, False)
    s3.start()
    try:
        address = "{}:{}".format(*s3.get_host_and_port())
        # All of a process's servers share their buckets, so an earlier test's would be there.
        urllib.request.urlopen(f"http://{address}/moto-api/reset", b"").close()
        yield address
    finally:
        s3.stop()


def upload(folder, address):
    os.environ.update(ENVIRONMENT)
    bucket = boto3.resource("s3", endpoint_url=f"http://{address}").create_bucket(Bucket=NAME)
    there = {each.key: each.e_tag.strip('"') for each in bucket.objects.all()}
    for file in (path for path in Path(folder).rglob("*") if path.is_file()):
        key, data = f"models/{file.relative_to(folder)}", file.read_bytes()
        if there.get(key) != hashlib.md5(data).hexdigest():
            bucket.put_object(Key=key, Body=data)


if __name__ == "__main__":
    upload(*sys.argv[1:])
