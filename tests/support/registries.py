"""A package registry on loopback, for pip, uv, npm, pnpm, Go, Cargo and Bundler."""

import hashlib
import io
import json
import os
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (info := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Registry:
    """Serves a folder, and records the paths that are asked for."""

    def __init__(self, folder):
        self.folder, self.requests = folder, []
        requests = self.requests

        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *_):
                requests.append(self.path)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def put(self, path, data):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(data if isinstance(data, bytes) else data.encode())

    def use(self, monkeypatch):
        """Point pip, uv and npm at this registry."""
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(name)
        for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX"):
            monkeypatch.setenv(name, f"{self.url}/simple")
        monkeypatch.setenv("npm_config_registry", f"{self.url}/npm/")
        monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")

    def add_wheel(self, name, code, version="1.0"):
        info = f"{name}-{version}.dist-info"
        files = {
            f"{name}.py": code,
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        self.put(f"simple/{name}/{name}-{version}-py3-none-any.whl", zipped(files))

    def add_npm(self, name, code):
        manifest = {"name": name, "version": "1.0.0"}
        data = tarred({"package/package.json": json.dumps(manifest), "package/index.js": code})
        self.put(f"files/{name}-1.0.0.tgz", data)
        tarball = f"{self.url}/files/{name}-1.0.0.tgz"
        manifest["dist"] = {"tarball": tarball, "shasum": hashlib.sha1(data).hexdigest()}
        document = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
        self.put(f"npm/{name}", json.dumps(document))

    def add_crate(self, name, code):
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\n'
        data = tarred({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": code})
        self.put(f"crates/{name}/1.0.0/download", data)
        self.put("index/config.json", json.dumps({"dl": f"{self.url}/crates"}))
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        entry["cksum"] = hashlib.sha256(data).hexdigest()
        self.put(f"index/{name[:2]}/{name[2:4]}/{name}", json.dumps(entry))

    def add_go_module(self, path, code):
        files = {"go.mod": f"module {path}\n", "lib.go": code}
        self.put(f"go/{path}/@v/v1.0.0.info", '{"Version": "v1.0.0"}')
        self.put(f"go/{path}/@v/v1.0.0.mod", files["go.mod"])
        named = {f"{path}@v1.0.0/{name}": text for name, text in files.items()}
        self.put(f"go/{path}/@v/v1.0.0.zip", zipped(named))
