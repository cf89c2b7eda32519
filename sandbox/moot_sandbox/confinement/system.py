"""The parts of the host that every confined process may read."""

from functools import cache
from pathlib import Path

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"

PROGRAM_FOLDERS = tuple(
    map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"))
)

# The rest of /etc holds password hashes, host keys and registry tokens, which root could read.
_SETTINGS = (
    *(
        "alternatives",
        "ld.so.cache",
        "ld.so.conf",
        "ld.so.conf.d",
        "ld-musl-*",
        "os-release",
        "debian_version",
    ),
    *("passwd", "group", "localtime", "timezone", "locale.alias", "terminfo", "fonts", "mime.types"),
    *("nsswitch.conf", "hosts", "host.conf", "resolv.conf", "gai.conf", "services", "protocols"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("python3*", "java*", "maven/m2.conf", "maven/logging", "perl", "php", "bash.bashrc"),
)


@cache
def system_paths() -> tuple[Path, ...]:
    settings = [path for pattern in _SETTINGS for path in Path("/etc").glob(pattern)]
    # Runtimes size their thread pools from the last one.
    return tuple(
        path for path in (*PROGRAM_FOLDERS, *settings, Path("/sys/devices/system/cpu")) if path.exists()
    )


def is_system(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in PROGRAM_FOLDERS)
