import json

import pytest

from moot.evidence.locks.changes import summarise_change

PYTHON_FILE = '{{ url = "https://{host}/a1/left_pad-{version}.tar.gz", hash = "sha256:{hash}", size = 9 }}'
TARBALL = "https://{host}/left-pad/-/left-pad-{version}.tgz"
PACKAGE = '[[package]]\nname = "left-pad"\nversion = "{version}"\n'


def as_json(document):
    return json.dumps(document).replace("{", "{{").replace("}", "}}").replace("<", "{").replace(">", "}")


NPM_ENTRY = {
    "version": "<version>",
    "resolved": "https://<host>/left-pad/-/left-pad-<version>.tgz",
    "integrity": "sha512-<hash>",
}
LOCKS = {
    "uv.lock": f"version = 1\n{PACKAGE}sdist = {PYTHON_FILE}\n",
    "pylock.toml": f"{PACKAGE.replace('package', 'packages')}wheels = [{PYTHON_FILE}]\n",
    "pdm.lock": f"{PACKAGE}files = [{PYTHON_FILE}]\n",
    "poetry.lock": PACKAGE
    + 'files = [{{file = "a.whl", hash = "sha256:{hash}"}}]\n[package.source]\nurl = "https://{host}/simple"\n',
    "Cargo.lock": PACKAGE + 'source = "registry+https://{host}/index"\nchecksum = "{hash}"\n',
    "Pipfile.lock": as_json(
        {"default": {"left-pad": {"version": "==<version>", "hashes": ["<hash>"], "file": "https://<host>"}}}
    ),
    "web/package-lock.json": as_json({"packages": {"": {"name": "app"}, "node_modules/left-pad": NPM_ENTRY}}),
    "npm-shrinkwrap.json": as_json({"dependencies": {"left-pad": NPM_ENTRY}}),
    "yarn.lock": f'# v1\n\n"left-pad@^1", left-pad@~1:\n  version "{{version}}"\n  resolved "{TARBALL}#ab"\n'
    "  integrity sha512-{hash}\n",
    "pnpm-lock.yaml": "lockfileVersion: '9.0'\npackages:\n\n  left-pad@{version}:\n"
    f"    resolution: {{{{integrity: sha512-{{hash}}, tarball: {TARBALL}}}}}\n"
    "snapshots:\n\n  left-pad@{version}: {{}}\n",
    "bun.lock": '{{"packages": {{"left-pad": ["left-pad@{version}", '
    '"https://{host}/", {{}}, "sha512-{hash}"],}},}}',
    "Gemfile.lock": "GEM\n  remote: https://{host}/\n  specs:\n    left-pad ({version})\n      rake (>= 1)\n"
    "\nCHECKSUMS\n  left-pad ({version}) sha256={hash}\n",
    "composer.lock": as_json(
        {
            "packages": [
                {
                    "name": "left-pad",
                    "version": "<version>",
                    "dist": {"url": "https://<host>", "shasum": "<hash>"},
                }
            ]
        }
    ),
    "pubspec.lock": 'packages:\n  left-pad:\n    description:\n      sha256: "{hash}"\n'
    '      url: "https://{host}"\n    version: "{version}"\n',
}
each_format = pytest.mark.parametrize("path", LOCKS)


def lock(path, **changes):
    return LOCKS[path].format(**{"version": "1.0.0", "host": "packages.example", "hash": "aaaa", **changes})


def told(path, old, new, room=10_000):
    return "\n".join(summarise_change(path, old, new, room).lines)


@each_format
def test_an_upgrade_is_one_line_without_hashes(path):
    account = told(path, lock(path), lock(path, version="1.1.0", hash="bbbb"))
    assert account.endswith(": left-pad 1.0.0 -> 1.1.0")
    assert ("\n" in account, "CHANGED" in account, "bbbb" in account) == (False, False, False)


@each_format
def test_a_new_package_comes_with_its_source(path):
    account = told(path, "", lock(path))
    assert ("left-pad 1.0.0" in account, "packages.example" in account, "aaaa" in account) == (
        True,
        True,
        False,
    )


@each_format
@pytest.mark.parametrize("version", ["1.0.0", "1.1.0"])
def test_a_changed_source_shows(path, version):
    account = told(path, lock(path), lock(path, host="elsewhere.example", version=version), room=0)
    assert ("SOURCE CHANGED" in account, "elsewhere.example" in account) == (True, True)


@each_format
def test_a_changed_hash_at_the_same_version_shows(path):
    account = told(path, lock(path), lock(path, hash="bbbb"), room=0)
    assert ("HASH CHANGED" in account, "bbbb" in account, "left-pad 1.0.0" in account) == (True, True, True)


def test_go_sums():
    old = "example.com/a v1.0.0 h1:aaaa=\nexample.com/a v1.0.0/go.mod h1:cccc=\n"
    assert "HASH CHANGED" in told("go.sum", old, old.replace("cccc", "dddd"))
    assert (
        told("go.sum", old, old.replace("v1.0.0", "v1.1.0")) == "new version: example.com/a v1.0.0 -> v1.1.0"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("/left-pad/-/", "/@thief/left-pad/-/"),
        ("/left-pad/-/left-pad", "/thief/-/thief"),
        ('"integrity"', '"hasInstallScript": "thief", "integrity"'),
        ('"name": "app"', '"name": "app", "dependencies": {"thief": "1"}'),
    ],
)
def test_what_is_not_routine_shows_beside_an_upgrade(before, after):
    path = "web/package-lock.json"
    assert "thief" in told(path, lock(path), lock(path, version="1.1.0").replace(before, after), room=0)


@each_format
def test_there_is_no_account_of_what_cannot_be_read_or_explained(path):
    assert summarise_change(path, lock(path), "<<<<<<< HEAD\n", 10_000) is None
    assert summarise_change(path, lock(path), lock(path) + "\n", 10_000) is None


def test_a_new_address_for_the_same_package_version_and_hash_shows():
    assert "/b2/" in told("uv.lock", lock("uv.lock"), lock("uv.lock").replace("/a1/", "/b2/"))


def test_a_package_added_to_an_existing_file_is_always_named():
    many = "".join(PACKAGE.replace("left-pad", f"p{n}").format(version="1") for n in range(100))
    account = summarise_change("uv.lock", lock("uv.lock"), lock("uv.lock") + many, 0)
    assert (account.unlisted, "\n".join(account.lines).count(" 1")) == (0, 100)
