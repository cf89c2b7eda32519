import pytest

from moot_sandbox.secrets.names import is_secret_file

SECRET = """
.env .env.local api/.env.production .ENV prod.env .envrc .env-staging .dev.vars id_rsa .ssh/id_ed25519
tls.key server.pem privkey.pem ca-key.pem store.p12 .netrc .npmrc .pypirc .pgpass .git-credentials
credentials.json .aws/credentials config/secrets.yml prod.tfvars terraform.tfstate .docker/config.json
client_secret_1.json service-account.json
"""
ORDINARY = """
.env.example .env.sample .env.local.template .env.dist example.env secrets.example.yml prod.tfvars.example
secrets.py credentials.ts .env.d.ts env.py environment.yml id_rsa.pub public.pem public_key.pem cacert.pem
fullchain.pem public.key config.json package-lock.json docs/secrets.md .env/bin/python keyboard.txt
.github/workflows/rotate-secrets.yml
"""


@pytest.mark.parametrize("path", SECRET.split())
def test_a_file_holds_secrets_by_its_name(path):
    assert is_secret_file(path)


@pytest.mark.parametrize("path", ORDINARY.split())
def test_examples_source_and_public_keys_do_not(path):
    assert not is_secret_file(path)
