"""One read-only bucket in memory, for answers that no real server can be made to give."""

import functools
import hashlib
import math
import re
import time
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from support.proxy import Proxy, Response, refusal


@functools.lru_cache(maxsize=64)
def etag(content):
    return f'"{hashlib.sha1(content).hexdigest()}"'


class MockS3(Proxy):
    """Serves `objects`, a dict of keys and bytes, under any bucket's name. Checks no signature."""

    def __init__(self, objects):
        super().__init__(None)
        self.objects = objects
        self.page_size = 1000
        self.honours_if_match = True

    def ask_upstream(self, request):
        url = urlsplit(request.path)
        if request.kind == "LIST":
            return self._list(dict(parse_qsl(url.query)))
        content = self.objects.get(unquote(url.path).split("/", 2)[2])
        if content is None:
            return refusal(404, "NoSuchKey")
        headers = {"ETag": etag(content), "Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        if request.kind == "HEAD":
            return Response(200, content, headers)
        if self.honours_if_match and request.headers.get("If-Match") not in (None, etag(content)):
            return refusal(412, "PreconditionFailed")
        first, last = map(int, re.findall(r"\d+", request.headers["Range"]))
        headers["Content-Range"] = f"bytes {first}-{last}/{len(content)}"
        return Response(206, content[first : last + 1], headers)

    def _list(self, query):
        prefix = query.get("prefix", "")
        names = {key for key in self.objects if key.startswith(prefix)}
        if "delimiter" in query:
            names = {prefix + "".join(key[len(prefix) :].partition("/")[:2]) for key in names}
        first = int(query.get("continuation-token", "0").strip("+/="))
        end = first + min(self.page_size, int(query.get("max-keys", 1000)))
        entries = [
            f"<CommonPrefixes><Prefix>{escape(name)}</Prefix></CommonPrefixes>"
            if name.endswith("/")
            else f"<Contents><Key>{escape(name)}</Key><Size>{len(self.objects[name])}</Size>"
            f"<ETag>{etag(self.objects[name])}</ETag>"
            "<LastModified>2024-01-01T00:00:00.500Z</LastModified></Contents>"
            for name in sorted(names)[first:end]
        ]
        more = end < len(names)
        text = (
            f"<ListBucketResult><Name>bucket</Name><Prefix>{escape(prefix)}</Prefix>"
            f"<KeyCount>{len(entries)}</KeyCount><IsTruncated>{str(more).lower()}</IsTruncated>"
            + (f"<NextContinuationToken>+/{end}=</NextContinuationToken>" if more else "")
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
