"""The places that a command's arguments name."""

from pathlib import Path

from resources.locations import Location, is_s3, local_path


def place_of(address: Path, directory: Path) -> Location:
    """In S3, it is reached as the project in `directory` says, if there is one."""
    if not is_s3(address):
        return Location.of(address)
    from medallion_assets.contracts.project import load_remains

    return Location.of(address, load_remains(local_path(directory)).settings.storage.store_options)
