"""The names of the pages. They are the same in `reports/certificates` and on the server of `assay ui`."""

INDEX = "index.html"


def page_name(product: str, sequence: int | None = None) -> str:
    """The page of the decision with this number, or of the latest."""
    if sequence:
        return f"{product}/{sequence:06}.html"
    if product.lower() == "index":
        # No product's name has a hyphen.
        return f"{product}-certificate.html"
    return f"{product}.html"
