"""A place by URL: list it, read it, write it once, replace it or lock it.

Tables, ops tables, landing files, reports and evidence are all reached through a `Location`, on a disk or
in S3. Any other scheme is refused, so that `gs://bucket` never becomes a folder named `gs:`.

Spark's executors import this package, so it needs nothing but the standard library until a lock is taken
or S3 is asked.
"""

from resources.locations.location import Location
from resources.locations.s3_options import StoreOptions
from resources.locations.store import FileInfo
from resources.locations.urls import PathOrUrl, is_s3, local_path

__all__ = ["FileInfo", "Location", "PathOrUrl", "StoreOptions", "is_s3", "local_path"]
