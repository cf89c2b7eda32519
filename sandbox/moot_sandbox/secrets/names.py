"""Which files hold secrets, going by their names alone."""

import re
from pathlib import PurePath

_EXAMPLE_WORDS = frozenset(
    {"example", "examples", "sample", "samples", "template", "tmpl", "tpl", "dist", "defaults", "schema"}
)
_SOURCE_SUFFIX = re.compile(
    r"\.(py[ic]?|[cm]?[jt]sx?|go|rs|rb|php|java|kt|swift|cs|c|h|cc|cpp|exs?|lua|vue|md|rst|html|j2|pub)$"
)
_SECRET_NAME = re.compile(
    r"""
      \.env(rc)?([._-].*)? | .+\.env | \.flaskenv | \.dev\.vars(\..*)?
    | (id_(rsa|dsa|ecdsa|ed25519)|ssh_host_\w+_key)([._-].*)?
    | .+\.(key|pem|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|tfvars|tfvars\.json|tfstate|tfstate\.backup)
    | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|dockercfg|s3cfg|boto|my\.cnf)
    | \.vault[_-](token|pass(word)?)(\.txt)? | (.+\.)?kubeconfig | secring\.gpg
    | (.*[._-])?(credentials|secrets)\.(json|ya?ml|toml|ini|txt|cfg|conf|csv|properties)
    | \.?credentials | \.secrets
    | (client_secret|service[_-]?account|.*firebase-adminsdk).*\.json
    """,
    re.VERBOSE,
)
# Tracked files with these names are usually settings, playbooks or templates that only mention secrets.
_OFTEN_ORDINARY = re.compile(r"/(\.npmrc|[^/]+[._-](secrets|credentials)\.ya?ml|templates/secrets\.ya?ml)$")
_SECRET_PATHS = ("/.docker/config.json", "/.kube/config", "/gh/hosts.yml", "/.codex/auth.json")
_PUBLIC_WORD = re.compile(r"pub(lic)?(key)?|[a-z]*(certs?|crt)|certificates?|(full)?chain|ca|bundle|csr|crl")


def is_secret_file(path: str | PurePath) -> bool:
    """Return whether a file of this name holds secrets. Examples, source code and public keys do not."""
    whole = f"/{path}".lower()
    name = whole.rpartition("/")[2]
    if _SOURCE_SUFFIX.search(name) or not (_SECRET_NAME.fullmatch(name) or whole.endswith(_SECRET_PATHS)):
        return False
    words = re.split(r"[._-]", name)
    is_workflow = "/.github/workflows/" in whole and name.endswith((".yml", ".yaml"))
    if is_workflow or _EXAMPLE_WORDS.intersection(words):
        return False
    if name.endswith(".pem"):
        is_public = any(map(_PUBLIC_WORD.fullmatch, words))
        return "private" in words or not (is_public and ("key" not in words or "pub" in name))
    return not (name.endswith(".key") and {"pub", "public"}.intersection(words))


def is_often_ordinary(path: str | PurePath) -> bool:
    """Return whether a file is secret by its name, but usually holds other things when git tracks it."""
    return is_secret_file(path) and bool(_OFTEN_ORDINARY.search(f"/{path}".lower()))
