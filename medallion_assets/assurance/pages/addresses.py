"""The names of the pages. They are the same in `reports/certificates` and on the server of `assay ui`."""

from medallion_assets.lakehouse.workspace import Workspace
from resources.locations import Location

INDEX = "index.html"


def page_name(product: str, sequence: int | None = None) -> str:
    """The page of the decision with this number, or of the latest."""
    if sequence:
        return f"{product}/{sequence:06}.html"
    if product.lower() == "index":
        # No product's name has a hyphen.
        return f"{product}-certificate.html"
    return f"{product}.html"


def pages_url(workspace: Workspace) -> str | None:
    """Where a browser finds the pages: by the setting, or else where `assay ui` last served them."""
    if url := workspace.project.settings.pages.url:
        return url.rstrip("/")
    try:
        return _served_url_file(workspace).read_bytes().decode(errors="replace")
    except OSError:
        return None


def record_served_url(workspace: Workspace, url: str) -> None:
    """So that runs from the command line link to this project's server, whichever port it has."""
    _served_url_file(workspace).replace(url.encode())


def _served_url_file(workspace: Workspace) -> Location:
    return workspace.private_folder / "pages_url"
