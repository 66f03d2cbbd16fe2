"""Makes a dataset of a model's file, and reads the SQL or Python that the file names."""

from collections.abc import Mapping
from typing import Any

from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.documents import YamlReader
from medallion_assets.contracts.faults import YamlPlace
from medallion_assets.contracts.model_datasets import (
    ExternalModel,
    ModelCode,
    ModelDataset,
    PythonModel,
    SqlModel,
)
from medallion_assets.contracts.model_spec import ModelFile
from medallion_assets.contracts.sql.queries import QueryError, parse_query
from medallion_assets.contracts.sql.query_columns import QueryColumns


def model_of(
    file: ModelFile, place: YamlPlace, reader: YamlReader, datasets: Mapping[str, Dataset]
) -> ModelDataset | None:
    """None if its code can't be read, which is then among the reader's faults."""
    spec = file.model
    source = datasets.get(file.source or "")
    common: dict[str, Any] = {
        "name": file.dataset_name,
        "owner": file.owner or (source.owner if source else None),
        "description": file.description,
        "path": spec.external or spec.path,
        "place": place,
    }
    if spec.external:
        return ExternalModel(**common, spec=spec)
    if spec.python:
        path, _, function = spec.python.rpartition(":")
        code = _code_in(path, "python", place, reader)
        return PythonModel(**common, spec=spec, code=code, function=function) if code else None

    code = (
        _code_in(spec.sql_file, "sql_file", place, reader)
        if spec.sql_file
        else _inline(spec.sql or "", place)
    )
    if code is None:
        return None
    try:
        query = parse_query(code.text)
    except QueryError as error:
        reader.faults += code.faults(iter([(error.line, error.message)]))
        return None
    tables = {name: datasets[name].known_columns for name in query.tables if name in datasets}
    spec = spec.model_copy(update={"sql": code.text.strip()})
    return SqlModel(**common, spec=spec, code=code, columns=QueryColumns(query, tables))


def _inline(text: str, place: YamlPlace) -> ModelCode:
    line = place.fault(("model", "sql"), "").line
    # Text that has line breaks stands below its key, after a `|`.
    return ModelCode(text, place.file, line + 1 if "\n" in text else line)


def _code_in(path: str, key: str, place: YamlPlace, reader: YamlReader) -> ModelCode | None:
    name = path.replace("\\", "/")
    if not (reader.root / name).is_file():
        message = f"there is no file {name}. Give its path from the project's root."
        reader.faults += place.faults([(("model", key), message)])
        return None
    text = reader.code(name)
    return None if text is None else ModelCode(text, name)
