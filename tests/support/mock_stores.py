"""A web server, GCS and Azure Blob Storage in memory, as tests/support/mock_s3.py has S3."""

import json
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

from support.mock_s3 import MODIFIED, MockObjects, MockS3
from support.proxy import Response
from support.s3 import s3_environment

SIGNATURE = "hush-signature"
AZURE_KEY = "aHVzaC1henVyZS1rZXk="


def as_json(value, status=200, **headers):
    headers = {"Content-Type": "application/json", **headers}
    return Response(status, json.dumps(value).encode(), headers)


class MockWeb(MockObjects):
    """Its addresses are signed for GET alone, unless it is public."""

    is_public = False

    def address(self, key):
        """For a folder, the list of its files."""
        if key in self.objects:
            query = "" if self.is_public else f"?Expires=1&Signature={SIGNATURE}"
            return f"{self.url}/{quote(key)}{query}"
        return [self.address(name) for name in sorted(self.objects) if name.startswith(key)]

    def environment(self):
        return s3_environment(1)

    def ask_upstream(self, request):
        if not self.is_public and (request.kind != "GET" or SIGNATURE not in request.path):
            return Response(403, f"Denied: {request.path}".encode())
        return self.send_object(request, unquote(urlsplit(request.path).path[1:]))


class MockGcs(MockS3):
    """The JSON API, and beside it the XML API, which is S3's and which Polars speaks."""

    def address(self, key):
        return f"gs://bucket/{key}"

    def environment(self):
        return s3_environment(1, STORAGE_EMULATOR_HOST=self.url)

    def is_listing(self, path):
        return (path.startswith("/storage/") and "alt=media" not in path) or "list-type=" in path

    def generation(self, key):
        return str(int(self.etag(key)[1:13], 16))

    def ask_upstream(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        if "/storage/v1/b/" not in url.path:
            return super().ask_upstream(request)
        key = unquote(url.path.partition("/b/bucket/o/")[2])
        if url.path.endswith("/b/bucket/o"):
            names, token = self.page(query, "pageToken", "maxResults")
            page = {
                "kind": "storage#objects",
                "items": [self._describe(name) for name in names if not name.endswith("/")],
                "prefixes": [name for name in names if name.endswith("/")],
                "nextPageToken": token,
            }
            return as_json({name: value for name, value in page.items() if value})
        pinned = query.get("generation") if self.honours_if_match else None
        if key not in self.objects or pinned not in (None, self.generation(key)):
            return as_json({"error": {"code": 404, "message": "No such object"}}, 404)
        if query.get("alt") != "media":
            return as_json(self._describe(key))
        return self.send_object(request, key, **{"x-goog-generation": self.generation(key)})

    def _describe(self, key):
        size, updated = str(len(self.objects[key])), "2024-01-01T00:00:00.500Z"
        return {"name": key, "size": size, "generation": self.generation(key), "updated": updated}


class MockAzure(MockObjects):
    """Checks no signature; Azurite does. Keys in `folders` are those of a hierarchical account."""

    folders = ()

    def address(self, key):
        return f"az://bucket/{key}"

    def environment(self):
        return s3_environment(
            1,
            AZURE_STORAGE_ACCOUNT="account",
            AZURE_STORAGE_KEY=AZURE_KEY,
            AZURE_STORAGE_ENDPOINT=f"{self.url}/account",
        )

    def is_listing(self, path):
        return "comp=list" in path

    def ask_upstream(self, request):
        url = urlsplit(request.path)
        if request.kind != "LIST":
            return self.send_object(request, unquote(url.path).split("/", 3)[3], "BlobNotFound")
        query = dict(parse_qsl(url.query))
        names, token = self.page(query, "marker", "maxresults")
        entries = [
            f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>"
            if name.endswith("/")
            else f"<Blob><Name>{escape(name)}</Name><Properties>"
            f"<Last-Modified>{MODIFIED}</Last-Modified><Etag>{self.etag(name)[1:-1]}</Etag>"
            f"<Content-Length>{len(self.objects[name])}</Content-Length><Content-Type/>"
            f"<ResourceType>{'directory' if name in self.folders else 'file'}</ResourceType>"
            "</Properties></Blob>"
            for name in names
        ]
        text = (
            '<EnumerationResults ContainerName="bucket">'
            f"<Prefix>{escape(query.get('prefix', ''))}</Prefix><Blobs>{''.join(entries)}</Blobs>"
            f"<NextMarker>{token}</NextMarker></EnumerationResults>"
        )
        return Response(200, text.encode())
