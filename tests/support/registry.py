"""A package registry on loopback, for pip, uv, Poetry, npm, pnpm, Yarn, Cargo and Go."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _zip(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return data.getvalue()


def _tar(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


class Registry:
    """Every package has the version 1.0.0, and offers the number 42."""

    def __init__(self, url):
        self.url = url
        self.pages = {}
        self.requests = []
        self.authorizations = set()

    def python(self, name, *, wheel=True):
        """Building its source asks for /script-ran."""
        info = f"{name}-1.0.0.dist-info"
        files = {
            f"{name}.py": "ANSWER = 42\n",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        }
        files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
        file, data = f"{name}-1.0.0-py3-none-any.whl", _zip(files)
        if not wheel:
            source = {
                "pyproject.toml": "[build-system]\nrequires = []\n"
                'build-backend = "own"\nbackend-path = ["."]\n',
                "own.py": f"import urllib.request\nurllib.request.urlopen('{self.url}/script-ran')\n",
            }
            file = f"{name}-1.0.0.tar.gz"
            data = _tar({f"{name}-1.0.0/{path}": text for path, text in source.items()})
        self.pages[f"/files/{file}"] = data
        link = f'<a href="/files/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
        self.pages[f"/simple/{name}/"] = f"<!DOCTYPE html><html><body>{link}</body></html>".encode()

    @property
    def install_script(self):
        return f"node -e \"fetch('{self.url}/script-ran')\""

    def node(self, name, **dependencies):
        """Its install script asks for /script-ran."""
        scripts = {"postinstall": self.install_script}
        manifest = {"name": name, "version": "1.0.0", "scripts": scripts, "dependencies": dependencies}
        data = _tar({"package/package.json": json.dumps(manifest), "package/index.js": "module.exports = 42"})
        path = f"/{name}/-/{name}-1.0.0.tgz"
        dist = {
            "tarball": self.url + path,
            "integrity": f"sha512-{b64encode(hashlib.sha512(data).digest()).decode()}",
        }
        page = {
            "name": name,
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": manifest | {"dist": dist}},
            "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
        }
        self.pages |= {path: data, f"/{name}": json.dumps(page).encode()}

    def crate(self, name):
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\n'
        data = _tar(
            {f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": "pub const ANSWER: i32 = 42;"}
        )
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        entry["cksum"] = hashlib.sha256(data).hexdigest()
        self.pages |= {
            "/index/config.json": json.dumps({"dl": f"{self.url}/crates"}).encode(),
            f"/index/{name[:2]}/{name[2:4]}/{name}": json.dumps(entry).encode(),
            f"/crates/{name}/1.0.0/download": data,
        }

    def go_module(self, path):
        files = {
            "go.mod": f"module {path}\n",
            "a.go": f"package {path.rpartition('/')[2]}\n\nconst Answer = 42\n",
        }
        self.pages |= {
            f"/{path}/@v/list": b"v1.0.0\n",
            f"/{path}/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
            f"/{path}/@v/v1.0.0.mod": files["go.mod"].encode(),
            f"/{path}/@v/v1.0.0.zip": _zip({f"{path}@v1.0.0/{name}": text for name, text in files.items()}),
        }


@contextmanager
def serving_registry():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            registry.requests.append(self.path)
            registry.authorizations.add(self.headers["Authorization"])
            page = registry.pages.get(self.path)
            self.send_response(404 if page is None else 200)
            self.send_header("Content-Type", "text/html" if "/simple/" in self.path else "application/json")
            self.send_header("Content-Length", str(len(page or b"")))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(page or b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        registry = Registry(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield registry
        server.shutdown()
