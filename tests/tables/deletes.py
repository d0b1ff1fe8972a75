"""Deletes rows as only Spark does, by writing the formats' own files."""

import json
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyiceberg import manifest
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record
from pyroaring import BitMap64


def framed_vector(rows):
    vector = bytes.fromhex("d1d33964") + BitMap64(rows).serialize()
    return struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))


def commit_to_delta(folder, *actions):
    version = DeltaTable(folder).version() + 1
    (folder / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def delta_protocol(*features):
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {"protocol": versions | {"readerFeatures": features, "writerFeatures": features}}


def delete_from_delta(folder, rows_of):
    """Adds a first deletion vector to each file. `rows_of` gets the file's table."""
    lines = [
        line for log in folder.glob("_delta_log/*.json") for line in log.read_text().splitlines()
    ]
    actions = [delta_protocol("deletionVectors")]
    for add in filter(None, (json.loads(line).get("add") for line in lines)):
        if rows := rows_of(pq.ParquetFile(folder / add["path"]).read()):
            framed, path = framed_vector(rows), folder / f"{uuid.uuid4()}.bin"
            path.write_bytes(b"\1" + framed)
            vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1}
            vector |= {"sizeInBytes": len(framed) - 8, "cardinality": len(rows)}
            actions += [{"remove": {"path": add["path"], "dataChange": True}}]
            actions += [{"add": add | {"deletionVector": vector}}]
    commit_to_delta(folder, *actions)


class _DeleteManifestWriter(manifest.ManifestWriterV2):
    def content(self):
        return manifest.ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def _puffin(rows_by_file):
    content, blobs = b"PFA1", []
    for path, rows in rows_by_file.items():
        framed = framed_vector(rows)
        blob = {
            "type": "deletion-vector-v1",
            "fields": [],
            "snapshot-id": -1,
            "sequence-number": -1,
        }
        blob |= {"offset": len(content), "length": len(framed)}
        blobs.append(blob | {"properties": {"referenced-data-file": path}})
        content += framed
    footer = json.dumps({"blobs": blobs}).encode()
    return content + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"


def delete_from_iceberg(table, rows_by_file, kind):
    """`kind` is "positions", "vector" or "equality". The table has no partitions."""
    parent, name = table.current_snapshot(), f"{table.location()}/metadata/{uuid.uuid4()}"
    with table.io.new_output(f"{name}.deletes").create() as stream:
        if kind == "vector":
            stream.write(_puffin(rows_by_file))
        else:
            rows = [
                {"file_path": path, "pos": row} for path, own in rows_by_file.items() for row in own
            ]
            pq.write_table(pa.Table.from_pylist(rows), stream)
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent(2 if kind == "equality" else 1),
        file_path=f"{name}.deletes",
        file_format=manifest.FileFormat("PUFFIN" if kind == "vector" else "PARQUET"),
        partition=Record(),
        record_count=1,
        file_size_in_bytes=1,
    )
    number, sequence = parent.snapshot_id // 2, parent.sequence_number + 1
    output = table.io.new_output(f"{name}-m.avro")
    with _DeleteManifestWriter(table.spec(), table.schema(), output, number, "null") as writer:
        writer.add(manifest.ManifestEntry.from_args(status=1, snapshot_id=number, data_file=file))
    output = table.io.new_output(f"{name}.avro")
    with manifest.write_manifest_list(
        2, output, number, parent.snapshot_id, sequence, "null"
    ) as listing:
        listing.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    snapshot = Snapshot(
        snapshot_id=number,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=f"{name}.avro",
        summary=Summary(Operation.DELETE),
        schema_id=table.schema().schema_id,
    )
    main = SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=number)
    table._do_commit((AddSnapshotUpdate(snapshot=snapshot), main), ())
