"""The Hugging Face Hub in memory, with the traps of the real one.

Large files are redirected to another host, whose signed addresses expire, hold only for the range
that they were asked with, and have tags that are not the listed hashes. Requests are rationed.
"""

import hashlib
import math
import re
import time
from collections import Counter
from email.utils import formatdate
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from support.mock_s3 import MockObjects, send_range
from support.mock_stores import SIGNATURE, as_json
from support.proxy import Proxy, Response
from support.s3 import s3_environment

REPOSITORY = "lab/set"


def hub_error(status, code):
    return as_json({"error": code}, status, **{"X-Error-Code": code, "X-Error-Message": code})


class MockCdn(MockObjects):
    """Stands for the whole store in tests. `hub` is the Hub itself, and starts with `objects`."""

    def __init__(self, objects):
        super().__init__(objects)
        self.hub = MockHub(self)
        self.blobs = {}
        # Raising it voids all addresses.
        self.round = 0
        self.hub.commit(objects)

    def __enter__(self):
        if not self.hub.started:
            self.hub.__enter__()
            self.hub.started = True
        return super().__enter__()

    def __exit__(self, *_):
        self.hub.__exit__()
        super().__exit__()

    def address(self, key):
        return f"hf://datasets/{REPOSITORY}/{key}"

    def environment(self):
        return s3_environment(1, HF_ENDPOINT=self.hub.url, HF_HUB_DISABLE_XET="1")

    def ask_upstream(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        bound = query.get("range", "any" if self.hub.binds_every_range else None)
        is_valid = int(query["round"]) == self.round and int(query["Expires"]) >= self.hub.now()
        if not is_valid or bound not in (None, request.headers["Range"]):
            return Response(403, f"invalid signature or range: {request.path}".encode())
        oid = url.path[1:]
        return send_range(request, self.blobs[oid], {"ETag": f'"{oid[::-1]}"'})


class MockHub(Proxy):
    """`used` counts the requests against `limits`, which are those of an anonymous user."""

    def __init__(self, cdn):
        super().__init__(None)
        self.cdn = cdn
        self.cdn_url = f"http://localhost:{cdn.port}"
        self.started = False
        self.commits, self.revisions = {}, {}
        self.token = None
        self.page_size = 1000
        self.life_s = 3600
        self.clock_offset_s = 0
        self.binds_every_range = False
        self.limits, self.window_s = {"api": 500, "resolvers": 3000}, 300
        self.used, self.refused = Counter(), 0
        self._window, self._window_end = Counter(), 0

    def now(self):
        return time.time() + self.clock_offset_s

    def is_listing(self, path):
        return path.startswith("/api/datasets/")

    def commit(self, files, revision="main"):
        tree = {}
        for path, content in files.items():
            entry = {"type": "file", "path": path, "size": len(content)}
            entry["oid"] = oid = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
            if not path.endswith(".md"):
                oid = hashlib.sha256(content).hexdigest()
                entry["lfs"] = {"oid": oid, "size": len(content), "pointerSize": 130}
            self.cdn.blobs[oid] = content
            tree[path] = entry
        commit = hashlib.sha1(repr(tree).encode()).hexdigest()
        self.commits[commit] = tree
        self.revisions |= {revision: commit, commit: commit}
        return commit

    def ask_upstream(self, request):
        response = self._ration(request) or self._route(request)
        response.headers["Date"] = formatdate(self.now(), usegmt=True)
        return response

    def _ration(self, request):
        kind = "api" if request.kind == "LIST" or request.kind == "POST" else "resolvers"
        with self.lock:
            if time.monotonic() >= self._window_end:
                self._window, self._window_end = Counter(), time.monotonic() + self.window_s
            if self._window[kind] < self.limits[kind]:
                self._window[kind] += 1
                self.used[kind] += 1
                return None
            self.refused += 1
        left = math.ceil(self._window_end - time.monotonic())
        return Response(429, b"<html>Slow down</html>", {"RateLimit": f'"{kind}";r=0;t={left}'})

    def _route(self, request):
        url = urlsplit(request.path)
        route = re.fullmatch(
            r"/(?:api/)?datasets/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)(?:/(.*))?)?", url.path
        )
        if route is None:
            return hub_error(404, "EntryNotFound")
        repository, action, revision, path = (unquote(part or "") for part in route.groups())
        if repository == "lab/old-name":
            moved = request.path.replace(repository, REPOSITORY)
            return Response(307, headers={"Location": moved})
        if repository != REPOSITORY:
            return hub_error(401, "RepoNotFound")
        if self.token and request.headers["Authorization"] != f"Bearer {self.token}":
            return hub_error(401, "GatedRepo")
        if (commit := self.revisions.get(revision or "main")) is None:
            return hub_error(404, "RevisionNotFound")
        tree = self.commits[commit]
        if action == "tree":
            return self._tree(url, tree, path)
        if action.startswith("resolve"):
            return self._resolve(request, commit, tree.get(path), action)
        if action == "paths-info":
            asked = [value for name, value in parse_qsl(request.body.decode()) if name == "paths"]
            entries = self._entries(tree)
            return as_json([entries[path] for path in asked if path in entries])
        siblings = [{"rfilename": path} for path in tree]
        return as_json({"id": REPOSITORY, "sha": commit, "siblings": siblings})

    @staticmethod
    def _entries(tree):
        folders = {path[: at.start()] for path in tree for at in re.finditer("/", path)}
        return tree | {name: {"type": "directory", "path": name, "oid": "0"} for name in folders}

    def _tree(self, url, tree, folder):
        query = dict(parse_qsl(url.query))
        prefix = f"{folder}/" if folder else ""
        deep = query.get("recursive", "").lower() == "true"
        entries = [
            entry
            for path, entry in sorted(self._entries(tree).items())
            if path.startswith(prefix) and (deep or "/" not in path[len(prefix) :])
        ]
        if not entries:
            return hub_error(404, "EntryNotFound")
        first = int(query.get("cursor", 0))
        end = first + self.page_size
        link = f'<{self.url}{url.path}?recursive={deep}&cursor={end}>; rel="next"'
        return as_json(entries[first:end], **{"Link": link} if end < len(entries) else {})

    def _resolve(self, request, commit, entry, action):
        if entry is None:
            return hub_error(404, "EntryNotFound")
        oid = entry.get("lfs", entry)["oid"]
        headers = {"X-Repo-Commit": commit}
        if action == "resolve-cache":
            return send_range(request, self.cdn.blobs[oid], headers | {"ETag": f'"{oid}"'})
        headers["X-Linked-Etag"] = f'"{oid}"'
        if "lfs" not in entry:
            target = f"/datasets/{REPOSITORY}/resolve-cache/{commit}/{quote(entry['path'])}"
            return Response(307, b"Redirecting", headers | {"Location": target})
        target = f"{self.cdn_url}/{oid}?Expires={int(self.now()) + self.life_s}"
        target += f"&round={self.cdn.round}&Signature={SIGNATURE}"
        if request.headers["Range"]:
            target += f"&range={quote(request.headers['Range'])}"
        headers |= {"X-Linked-Size": entry["size"], "Location": target}
        return Response(302, b"Redirecting", headers)
