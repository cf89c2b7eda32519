"""Programs under the user's home run in the sandbox, and the logins beside them stay hidden."""

import pytest

from moot_sandbox.confinement.host import network_settings
from moot_sandbox.ecosystems.toolchains import installation, toolchains
from support.sandboxes import CONFINING, make_sandbox

LOGINS = (
    *(".cargo/credentials.toml", ".cargo/config.toml", ".npmrc", ".pypirc", ".netrc", ".ssh/id_ed25519"),
    *(".local/share/uv/credentials/credentials.toml", ".nvm/versions/node/v22/etc/npmrc"),
)


@pytest.fixture(params=CONFINING)
async def sandbox(request, tmp_path):
    return await make_sandbox(request.param, tmp_path)


def put(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)
    return file


def link(file, target):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.symlink_to(target)
    return file


@pytest.fixture
def environ(home):
    """A home with each manager's layout, in which every tool needs a file from its own installation."""
    put(home / ".pyenv/shims/python", '#!/bin/sh\nexec "$PYENV_ROOT/versions/3.12/bin/python"')
    put(home / ".pyenv/versions/3.12/bin/python", "#!/bin/sh\necho pyenv")
    put(home / ".cargo/bin/cargo", '#!/bin/sh\ncat "$RUSTUP_HOME/toolchains/stable/name"')
    put(home / ".rustup/toolchains/stable/name", "rustup\n")
    put(home / ".nvm/versions/node/v22/lib/node_modules/npm/cli.js", "#!/bin/sh\necho nvm")
    link(home / ".nvm/versions/node/v22/bin/npm", "../lib/node_modules/npm/cli.js")
    poetry = home / ".local/share/uv/tools/poetry"
    put(poetry / "lib/name", "uv\n")
    link(home / ".local/bin/poetry", put(poetry / "bin/poetry", f"#!/bin/sh\ncat {poetry}/lib/name"))
    put(home / "bin/make", "#!/bin/sh\necho own")
    for login in LOGINS:
        put(home / login, "a login")
    folders = [".pyenv/shims", ".cargo/bin", ".nvm/versions/node/v22/bin", ".local/bin", "bin", ""]
    return {"HOME": str(home), "PATH": ":".join(str(home / folder) for folder in folders)}


async def test_each_managers_tools_run(sandbox, environ):
    done = await sandbox.granted(toolchains(environ)).run(["sh", "-c", "python; cargo; npm; poetry; make"])
    assert done.stdout.split() == [b"pyenv", b"rustup", b"nvm", b"uv", b"own"], done.stderr


async def test_no_login_is_shown_and_no_toolchain_can_be_changed(sandbox, environ, home):
    sandbox = sandbox.granted(toolchains(environ))
    assert (await sandbox.run(["cat", *(str(home / login) for login in LOGINS)])).stdout == b""
    assert not (await sandbox.run(["rm", str(home / ".cargo/bin/cargo")])).ok


def test_the_path_loses_relative_folders_and_the_projects_own(tmp_path):
    project = tmp_path / "project"
    put(project / ".venv/bin/pytest", "#!/bin/sh")
    grant = toolchains({"HOME": str(tmp_path), "PATH": f".::{project}/.venv/bin:/usr/bin"}, project=project)
    assert grant.env["PATH"].startswith("/usr/bin:")
    assert grant.mounts == ()


async def test_a_program_brings_its_packages_and_its_interpreter(sandbox, tmp_path):
    put(tmp_path / "runtime/lib/name", "interpreted\n")
    put(tmp_path / "runtime/bin/lang", f'#!/bin/sh\ncat {tmp_path}/runtime/lib/name; . "$1"')
    put(tmp_path / "app/node_modules/library/name", "library\n")
    put(tmp_path / "app/.env", "a login")
    script = f"#!/usr/bin/env lang\ncat {tmp_path}/app/node_modules/library/name {tmp_path}/app/.env"
    program = link(tmp_path / "links/tool", put(tmp_path / "app/node_modules/tool/main.js", script))
    path = f"{tmp_path}/runtime/bin:/usr/bin"
    done = await sandbox.granted(installation(program, {"PATH": path})).run(
        ["env", f"PATH={path}", str(program)]
    )
    assert done.stdout.split() == [b"interpreted", b"library"], done.stderr


async def test_proxies_and_extra_certificates_go_with_the_network(sandbox, tmp_path):
    certificate = put(tmp_path / "company.pem", "certificate\n")
    environ = {"https_proxy": "http://proxy.invalid", "SSL_CERT_FILE": str(certificate), "KEY": "dummy"}
    script = 'cat "$SSL_CERT_FILE"; echo $https_proxy $KEY'
    done = await sandbox.granted(network_settings(environ)).run(["sh", "-c", script])
    assert done.stdout == b"certificate\nhttp://proxy.invalid\n"
