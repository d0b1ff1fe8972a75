"""One read-only bucket in memory, for answers that no real server can be made to give."""

import functools
import hashlib
import math
import time
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from support.proxy import Proxy, Response, refusal
from support.s3 import s3_environment

MODIFIED = "Mon, 01 Jan 2024 00:00:00 GMT"


@functools.lru_cache(maxsize=64)
def etag(content):
    return f'"{hashlib.sha1(content).hexdigest()}"'


def send_range(request, content, headers, honours_if_match=True):
    """The answer to a GET or HEAD for an object, whose ETag is among `headers`."""
    if honours_if_match and request.headers.get("If-Match") not in (None, headers.get("ETag")):
        return refusal(412, "PreconditionFailed")
    asked = request.headers["Range"] or request.headers["x-ms-range"]
    if request.kind == "HEAD" or not asked:
        return Response(200, content, headers)
    first, _, last = asked.removeprefix("bytes=").partition("-")
    if not first:
        first, last = max(len(content) - int(last), 0), ""
    first, last = int(first), min(int(last or len(content)), len(content) - 1)
    if first > last:
        return Response(416)
    headers = {**headers, "Content-Range": f"bytes {first}-{last}/{len(content)}"}
    # Faults edit short bodies, and a benchmark's long ones should cost no copy.
    return Response(
        206,
        content[first : last + 1]
        if last - first < 1 << 20
        else memoryview(content)[first : last + 1],
        headers,
    )


class MockObjects(Proxy):
    """Serves `objects`, a dict of keys and bytes. Subclasses speak a store's protocol."""

    def __init__(self, objects):
        super().__init__(None)
        self.objects = objects
        self.page_size = 1000
        self.honours_if_match = True

    def etag(self, key):
        return etag(self.objects[key])

    def send_object(self, request, key, missing="NoSuchKey", **more):
        if key not in self.objects:
            return refusal(404, missing)
        headers = {"ETag": self.etag(key), "Last-Modified": MODIFIED, **more}
        return send_range(request, self.objects[key], headers, self.honours_if_match)

    def page(self, query, token_name, size_name):
        """A listing's names, of which folders end in a slash, and the next page's token."""
        prefix = query.get("prefix", "")
        names = {key for key in self.objects if key.startswith(prefix)}
        if query.get("delimiter"):
            names = {prefix + "".join(key[len(prefix) :].partition("/")[:2]) for key in names}
        first = int(query.get(token_name, "0").strip("+/="))
        end = first + min(self.page_size, int(query.get(size_name, 1000)))
        return sorted(names)[first:end], f"+/{end}=" if end < len(names) else ""


class MockS3(MockObjects):
    """Any bucket's name will do. Checks no signature."""

    def address(self, key):
        return f"s3://bucket/{key}"

    def environment(self):
        return s3_environment(self.port)

    def ask_upstream(self, request):
        url = urlsplit(request.path)
        if request.kind == "LIST":
            return self._list(dict(parse_qsl(url.query)))
        return self.send_object(request, unquote(url.path).split("/", 2)[2])

    def _list(self, query):
        names, token = self.page(query, "continuation-token", "max-keys")
        entries = [
            f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
            if name.endswith("/")
            else f"<Contents><Key>{escape(name)}</Key><Size>{len(self.objects[name])}</Size>"
            f"<ETag>{self.etag(name)}</ETag>"
            "<LastModified>2024-01-01T00:00:00.500Z</LastModified></Contents>"
            for name in names
        ]
        more = str(bool(token)).lower()
        text = (
            f"<ListBucketResult><Name>bucket</Name><Prefix>{escape(query.get('prefix', ''))}"
            f"</Prefix><KeyCount>{len(entries)}</KeyCount><IsTruncated>{more}</IsTruncated>"
            + (f"<NextContinuationToken>{token}</NextContinuationToken>" if token else "")
            + "".join(entries)
            + "</ListBucketResult>"
        )
        return Response(200, text.encode())


class LimitedS3(MockS3):
    """Storage that serves reads one after another, at so many bytes or reads a second."""

    def __init__(self, folder, bytes_per_s=math.inf, reads_per_s=math.inf):
        files = (path for path in folder.rglob("*") if path.is_file())
        super().__init__({f"data/{path.relative_to(folder)}": path.read_bytes() for path in files})
        self.bytes_per_s, self.reads_per_s = bytes_per_s, reads_per_s
        self.free_at = 0

    def ask_upstream(self, request):
        response = super().ask_upstream(request)
        if request.kind == "GET":
            cost_s = max(len(response.body) / self.bytes_per_s, 1 / self.reads_per_s)
            with self.lock:
                self.free_at = done_at = max(self.free_at, time.monotonic()) + cost_s
            time.sleep(max(0, done_at - time.monotonic()))
        return response
