"""The text of all that defines one product, so that a decision can be read again as it was made."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import yaml

from medallion_assets.contracts.base import Model
from medallion_assets.contracts.faults import YamlPlace
from medallion_assets.contracts.model_datasets import PythonModel, SqlModel
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project, load_project
from medallion_assets.contracts.syntax import read_nodes

SETTINGS = "assay.yaml"
# The other settings say where and when work is done, and may hold a secret.
_INHERITED_SETTINGS = ("defaults", "shared_measures")
_DOCUMENT_MARKER = re.compile(r"^---(?=\s|$)", re.MULTILINE)
# Room for a path such as ../common/loans.sql.
_NESTING = "a/b/c/d/e/f/project"


class FileText(Model):
    """A file, or one document of a YAML file. `${NAME}` stands as it was written."""

    path: str
    text: str


class DefinitionTexts(Model):
    format: Literal[1] = 1
    texts: dict[str, tuple[FileText, ...]]
    """By the name of a dataset, of the product with its metric contract, or of the settings."""
    template: tuple[str, str] | None = None
    """The path and the hash of its workbook, which is an artifact of its own."""

    @classmethod
    def of(cls, project: Project, product: ProductSpec) -> "DefinitionTexts":
        texts = {}
        for dataset in project.needed_by(product):
            own = [_document(project, dataset.place)]
            if isinstance(dataset, SqlModel | PythonModel) and dataset.code.file != dataset.place.file:
                own.append(FileText(path=dataset.code.file, text=dataset.code.text))
            texts[dataset.name] = tuple(own)

        contract = project.metric_of(product)
        names = [product.product, contract.reference] if contract else [product.product]
        texts[product.product] = tuple(_document(project, project.places[name]) for name in names)
        texts[SETTINGS] = tuple(_inherited_settings(project))
        template = product.consumer.template
        return cls(texts=texts, template=(template.file, str(template.sha256)) if template else None)

    def files(self) -> dict[str, str]:
        """By path. The documents of one file are joined again."""
        documents: dict[str, list[str]] = defaultdict(list)
        for texts in self.texts.values():
            for each in texts:
                if each.text not in documents[each.path]:
                    documents[each.path].append(each.text)
        return {path: "\n---\n".join(texts) for path, texts in sorted(documents.items())}

    def laid_over(self, project: Project, template: bytes | None) -> Project:
        """The project with these definitions in place of its own. Tables lie where they do today."""
        contents = {path: text.encode() for path, text in self.files().items()}
        if self.template and template:
            contents[self.template[0]] = template
        with TemporaryDirectory() as name:
            folder = Path(name).resolve()
            for path, content in contents.items():
                file = (folder / _NESTING / path).resolve()
                # A file that was named by an absolute path is read as it is now.
                if file.is_relative_to(folder):
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
            then = load_project(folder / _NESTING)

        datasets = dict(then.datasets)
        for name, present in project.datasets.items():
            datasets[name] = replace(datasets[name], path=present.path) if name in datasets else present
        return replace(project, datasets=datasets, products=then.products, metrics=then.metrics)


def _document(project: Project, place: YamlPlace) -> FileText:
    """Only this one, since others in its file may be about other products."""
    text = project.texts[place.file]
    lines_before = text.split("\n")[: place.lines[()]]
    index = len(_DOCUMENT_MARKER.findall("\n".join(lines_before)))
    return FileText(path=place.file, text=_DOCUMENT_MARKER.split(text)[index].lstrip("\n"))


def _inherited_settings(project: Project) -> Iterator[FileText]:
    for node in read_nodes(project.texts.get(SETTINGS, "")):
        if isinstance(node, yaml.MappingNode):
            node.value = [(key, value) for key, value in node.value if key.value in _INHERITED_SETTINGS]
            if node.value:
                yield FileText(path=SETTINGS, text=yaml.serialize(node, allow_unicode=True))
