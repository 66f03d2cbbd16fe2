"""An OpenLineage receiver on loopback. It holds each event to the classes generated from the spec."""

import enum
import json
import threading
import types
import typing
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import attr
from openlineage.client import event_v2, facet_v2

SPEC = {
    "parent": facet_v2.parent_run.ParentRunFacet,
    "processing_engine": facet_v2.processing_engine_run.ProcessingEngineRunFacet,
    "errorMessage": facet_v2.error_message_run.ErrorMessageRunFacet,
    "jobType": facet_v2.job_type_job.JobTypeJobFacet,
    "schema": facet_v2.schema_dataset.SchemaDatasetFacet,
    "symlinks": facet_v2.symlinks_dataset.SymlinksDatasetFacet,
    "version": facet_v2.dataset_version_dataset.DatasetVersionDatasetFacet,
    "storage": facet_v2.storage_dataset.StorageDatasetFacet,
    "datasetType": facet_v2.dataset_type_dataset.DatasetTypeDatasetFacet,
    "documentation": facet_v2.documentation_dataset.DocumentationDatasetFacet,
    "ownership": facet_v2.ownership_dataset.OwnershipDatasetFacet,
    "columnLineage": facet_v2.column_lineage_dataset.ColumnLineageDatasetFacet,
    "dataQualityMetrics": facet_v2.data_quality_metrics_dataset.DataQualityMetricsDatasetFacet,
    "dataQualityAssertions": facet_v2.data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet,
    "outputStatistics": facet_v2.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet,
}


def parsed(kind, value):
    """Raises for a key that is missing or unknown, a value of the wrong type, and a facet out of place."""
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return parsed(arguments[0], value)
    if origin is list:
        assert isinstance(value, list)
        return [parsed(arguments[0], each) for each in value]
    if origin is dict and attr.has(arguments[1]) and issubclass(arguments[1], facet_v2.BaseFacet):
        return {key: _parsed_facet(arguments[1], key, each) for key, each in value.items()}
    if origin is dict:
        return {key: parsed(arguments[1], each) for key, each in value.items()}
    if attr.has(kind):
        return _parsed_object(kind, dict(value))
    if issubclass(kind, enum.Enum):
        return kind(value)
    assert type(value) is kind, (kind, value)
    return value


def _parsed_facet(base, key, value):
    if key.startswith("assay_"):  # The spec lets a producer add facets under its own prefix.
        return _parsed_object(base, {name: value[name] for name in ("_producer", "_schemaURL")})
    assert issubclass(SPEC[key], base), key
    return _parsed_object(SPEC[key], dict(value))


def _parsed_object(kind, fields):
    if issubclass(kind, facet_v2.BaseFacet):
        fields["schemaURL"] = fields.pop("_schemaURL")
        fields["producer"] = fields.pop("_producer")
    if issubclass(kind, facet_v2.BaseFacet | event_v2.BaseEvent):
        assert fields.pop("schemaURL") == kind._get_schema()
        assert urlsplit(fields["producer"]).scheme
    hints = typing.get_type_hints(kind) | {"producer": str}
    return kind(**{name: parsed(hints[name], value) for name, value in fields.items()})


class Receiver(ThreadingHTTPServer):
    """Answers with `status`, after `delay` seconds."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 201
        self.delay = 0
        self.closing = threading.Event()
        self.requests = []
        self.bodies = []

    def take(self):
        """The events that it has accepted since the last call."""
        events = [json.loads(body) for body in self.bodies]
        self.bodies.clear()
        for event in events:
            parsed(event_v2.RunEvent, event)
        return events


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers["Authorization"]))
        if self.server.closing.wait(self.server.delay):
            return
        if self.server.status < 300:
            self.server.bodies.append(body)
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def ends(events):
    """The last event of each job, once it is sure that each run began and ended once."""
    by_run = {}
    for event in events:
        by_run.setdefault(event["run"]["runId"], []).append(event)
    for start, end in by_run.values():
        assert (start["eventType"], start["job"]) == ("START", end["job"])
        assert end["eventType"] in ("COMPLETE", "FAIL", "ABORT")
    return {end["job"]["name"].removeprefix("main.default."): end for _, end in by_run.values()}


def short(input_field):
    return f"{input_field['name'].rpartition('/')[2]}.{input_field['field']}"


def columns_of(output):
    """As `{column: "table.column table.column"}`."""
    fields = output["facets"]["columnLineage"]["fields"]
    return {name: " ".join(map(short, field["inputFields"])) for name, field in fields.items()}


def influences_on(output):
    indirect = output["facets"]["columnLineage"]["dataset"]
    return {f"{each['transformations'][0]['subtype']} {short(each)}" for each in indirect}


def assertions_of(event):
    found = event["inputs"][0]["inputFacets"]["dataQualityAssertions"]["assertions"]
    return {each["name"]: each for each in found}
