import base64
import hashlib
import json
import os
import string
from urllib.parse import quote

import pytest

from moot_sandbox.secrets.filter import ForeignPlaceholder, SecretFilter, hide_diff
from moot_sandbox.secrets.known import KnownSecrets
from moot_sandbox.secrets.project import learn_secret_files
from support.repos import make_repo, run_git, write
from support.secrets import KEY, KEY_LINES, PLACEHOLDER, TOKEN, key_block, key_lines, noise, shown


def hide(text, known=()):
    return SecretFilter(known).hide(text, "a.py")


def outline(text):
    return PLACEHOLDER.sub("#", text)


def places(secrets):
    return [(each.kind, each.where, each.line) for each in secrets.withheld]


@pytest.mark.parametrize(
    "token",
    [
        TOKEN,
        f"sk-proj-{noise(120)}",
        f"sk-ant-api03-{noise(93)}AA",
        f"sk-{noise(32, string.hexdigits[:16])}",
        f"github_pat_{noise(22)}_{noise(59)}",
        f"glpat-{noise(20)}",
        f"AKIA{noise(16, string.ascii_uppercase)}",
        f"AIza{noise(35)}",
        f"xoxb-{noise(12, string.digits)}-{noise(24)}",
        f"sk_live_{noise(24)}",
        f"hf_{noise(34, string.ascii_letters)}",
        f"npm_{noise(36)}",
        "AQ" + f".Ab8{noise(20)}_{noise(26)}",
        "AB" + f"SK{noise(60)}+/{noise(64)}==",
        "bedrock-api" + f"-key-{noise(2000)}=",
        f"{noise(52)}JQ" + f"QJ99BA{noise(24)}",
        "ya29" + f".c.{noise(900)}",
        "1//" + f"0{noise(50)}-{noise(48)}",
        "sb_" + f"secret_{noise(22)}_{noise(8)}",
        *(f"vc{kind}_{noise(56)}" for kind in "kp"),
        "cf" + f"ut_{noise(48)}",
        "tgp" + f"_v1_{noise(43)}",
        "fw" + f"_{noise(24)}",
        "ops" + f"_eyJ{noise(600)}",
        f"eyJ{noise(33)}.eyJ{noise(60)}.{noise(43)}",
    ],
    ids=lambda token: token[:6],
)
@pytest.mark.parametrize(
    "frame", ['key = "@"', "+@", "-@", "12|-@", r'"a\n@\n"', "x%3D@", "\x1b[31m@\x1b[0m"]
)
def test_a_vendors_token_is_hidden_wherever_it_stands(token, frame):
    assert outline(hide(frame.replace("@", token))) == frame.replace("@", "#")


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("postgres://app:#@db.internal:5432/app", "hunter2"),
        ("redis://:#@cache", "p@ss%2Fw0rd"),
        ("origin\thttps://#@git.example.com/a/b.git (fetch)", noise(40, "0123456789abcdef")),
        ("https://x-access-token:#@example.com/a.git", TOKEN),
        ("jdbc:postgresql://db/app?user=app&password=#&ssl=true", "Tr0ub4dor3"),
        ("aws_secret_access_key = #", noise(40)),
        ("extraheader = AUTHORIZATION: basic #", noise(60)),
        ("tls.key: #", base64.b64encode(KEY.encode()).decode()),
        ("npm_config__auth=#", base64.b64encode(b"deploy:correct-horse").decode()),
    ],
    ids=range(9),
)
def test_a_credential_is_hidden_and_what_surrounds_it_stays(frame, secret):
    assert outline(hide(frame.replace("#", secret))) == frame


@pytest.mark.parametrize(
    "text",
    [
        'url = f"postgres://{user}:{password}@{host}/db"',
        "https://user:${TOKEN}@example.com https://user:$TOKEN@example.com https://user:password@example.com",
        '"%s://%s:%s@%s" ssh://git@example.com:22/a.git http://localhost:8080/@scope/name',
        'if pem.startswith("-----BEGIN PRIVATE KEY-----"):\n    return loadPrivateKeyFromPemString(pem)',
        'class="sk-toggleable-content-label" task-0123456789abcdef0123456789 sk-' + "x" * 40,
        f'"integrity": "sha512-{base64.b64encode(hashlib.sha512().digest()).decode()}"',
        f'checksum = "{hashlib.sha256().hexdigest()}"\ngit+https://example.com/a.git@{noise(40)}',
        KEY.replace("RSA PRIVATE KEY", "CERTIFICATE"),
        KEY.replace("PRIVATE", "PUBLIC"),
        f"uses: docker://node:20@sha256:{hashlib.sha256().hexdigest()}",
        "http_auth=HTTPBasicAuthentication, proxy_auth=requests.auth.HTTPDigestAuthentication(user)",
        "sk-ecdsa-sha2-nistp256-cert-v01@openssh.com sk-ssh-ed25519-cert-v01@openssh.com",
        "fw_update_in_progress_flag_for_device = FAQ.FrequentlyAskedQuestionsAboutTheProduct",
    ],
    ids=range(13),
)
def test_ordinary_code_is_unchanged(text):
    assert hide(text) == text


def each_line(frame):
    return lambda block: "".join(frame.format(n, line) for n, line in enumerate(block.splitlines(), 1))


WRAPPINGS = {
    "plain": str,
    "crlf": each_line("{1}\r\n"),
    "diff": each_line("+{1}\n"),
    "numbered": each_line("{0:>3}|-{1}\n"),
    "grep": each_line("./src/settings.py-{0}-{1}\n"),
    "json": json.dumps,
    "json in json": lambda block: json.dumps(json.dumps(block)),
    "json with escaped slashes": lambda block: json.dumps(block).replace("/", r"\/"),
    "concatenated": each_line('    "{1}\\n" +\n'),
    "bytes": each_line('    b"{1}\\n"\n'),
    "one line": lambda block: block.replace("\n", " "),
    "no end": lambda block: block.rpartition("\n-----END")[0].rpartition("\n")[0],
    "no beginning": lambda block: block.split("\n", 5)[5],
    "encrypted": lambda block: block.replace("\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC\n\n", 1),
}


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_no_line_of_a_private_key_is_left_and_no_line_is_lost(wrap):
    for seed in range(48):
        lines = key_lines(seed, 580 + seed, 70 if seed % 2 else 64)
        text = f"before = 1\n{wrap(key_block(lines))}\nafter = 2\n"
        hidden = hide(text)
        assert not shown(hidden, *(line for line in lines if len(line) >= 8))
        assert hidden.count("\n") == text.count("\n")
        assert hidden.count(' b"') == text.count(' b"')
        assert hidden.startswith("before = 1\n")
        assert hidden.endswith("\nafter = 2\n")


def test_a_known_key_is_hidden_in_each_spelling():
    key = 'a/b"c+d=e\\f'
    assert outline(hide(f"{key} {json.dumps(key)} {quote(key, safe='')}", [key])) == '# "#" #'


def test_a_key_is_found_among_thousands():
    keys = [noise(6 + seed % 30, seed=seed) for seed in range(2_000)]
    assert outline(hide(f"{keys[0]} {keys[7][:-1]} x{keys[-1]}", keys)) == f"# {keys[7][:-1]} x#"


def test_a_placeholder_follows_the_value_and_the_salt_alone():
    def placeholders(text, salt):
        return PLACEHOLDER.findall(SecretFilter([TOKEN], lambda: salt).hide(text, "a"))

    first, other, again = placeholders(f"{TOKEN} a://b:hunter2@c a://b:{TOKEN}@c", b"one")
    assert first == again != other
    assert placeholders("a://b:hunter2@c", b"one") == [other] != placeholders("a://b:hunter2@c", b"two")


def test_hiding_twice_changes_and_records_nothing_more():
    secrets = SecretFilter(["withheld", "secret"])
    once = secrets.hide(f"{KEY}a://b:hunter2@c {TOKEN}", "first")
    assert secrets.hide(once, "second") == once
    assert {each.where for each in secrets.withheld} == {"first"}


def test_each_secret_is_recorded_by_its_line_without_its_value():
    secrets = SecretFilter()
    secrets.hide(f"\n{TOKEN}\n{KEY}", "a.py")
    secrets.hide(f" 41|+{TOKEN}\n   |-a://b:hunter2@c\n", "b.py", numbered=True)
    secrets.hide_file(".env", "A=1\nB=2\n")
    assert places(secrets) == [
        ("token", "a.py", 2),
        ("private_key", "a.py", 4),
        ("token", "b.py", 41),
        ("url_password", "b.py", None),
        ("secret_file", ".env", None),
    ]


@pytest.mark.parametrize(
    ("path", "text", "left"),
    [
        (
            ".env",
            "\ufeffA=1\r\n\r\nexport B = 'x y'\r\n# was: z\r\nC=\r\n",
            "\ufeffA=#\r\n\r\nexport B = '#'\r\n# was: #\r\nC=\r\n",
        ),
        (".env", '+A="one\n+two"\n-B=b # c\n # the pin is 1234\n', "+A=#\n+#\n-B=#\n # #\n"),
        (
            "credentials.json",
            '{\n  "id": "a",\n  "all": [\n    "b"\n  ]\n}',
            '{\n  "id": "#",\n  "all": [\n    "#"\n  ]\n}',
        ),
        ("credentials.json", '{"id": "a", "key": "b"}', "#"),
        (".pgpass", "db:5432:app:ann:pa=ss\n", "#\n"),
        (".npmrc", "//example.com/:_authToken=[a-b]\n", "//example.com/:_authToken=#\n"),
        (".pypirc", "[pypi]\npassword: a\n", "[pypi]\npassword: #\n"),
        (".netrc", "machine a login b password c\n", "#\n"),
        (".git-credentials", "https://a:b@c\n", "#\n"),
        ("master.key", "c2VjcmV0cGFzcw=\n", "#\n"),
        ("id_rsa", key_block([noise(64), "abcdefg="]), key_block(["#", "#"])),
    ],
    ids=range(11),
)
def test_a_secret_file_keeps_its_names_alone_and_can_be_restored(path, text, left):
    hidden = SecretFilter().hide_file(path, text)
    assert outline(hidden) == left
    assert SecretFilter().restore(hidden, path, text) == text


def test_a_value_is_not_restored_into_another_file():
    secrets = SecretFilter()
    placeholder = secrets.hide(TOKEN, "a.py")
    with pytest.raises(ForeignPlaceholder):
        secrets.restore(placeholder, "b.py", "other")
    assert secrets.restore(placeholder, "notes.md", f"It said {placeholder}.") == placeholder


ENV = f"""\
DEBUG=true
HOST=localhost
PORT=5432
STAGE=production
KEY_FILE=/etc/app/key
DB_PASSWORD=postgres
ADMIN_PASSWORD="tr0ub4dor" # rotate
DATABASE_URL=postgres://app:s3cr3t-pw@db/app
SENTRY={noise(24)}
HOOK=os.system(command)
"""


async def test_the_values_in_a_projects_secret_files_are_hidden_anywhere_but_ordinary_words_are_not(tmp_path):
    repo = make_repo(
        tmp_path, {"app/main.py": "", "deploy/tls.key": KEY, ".env.example": "KEY=put-yours-here"}
    )
    (repo / ".env").write_text(ENV, encoding="utf-16")
    os.mkfifo(repo / "app/.env")
    secrets = SecretFilter()
    await learn_secret_files(secrets.known, repo / "app")

    leaks = f"KeyError: 'tr0ub4dor' s3cr3t-pw {noise(24)} {KEY_LINES[3]} ./.env:6:DB_PASSWORD=postgres"
    assert outline(secrets.hide(leaks, "log")) == "KeyError: '#' # # # ./.env:6:DB_PASSWORD=#"
    code = "DEBUG=true\npostgres localhost production 5432 /etc/app/key put-yours-here\nos.system(command)"
    assert secrets.hide(code, "a.py") == code


def test_only_the_secrets_among_variables_are_known():
    secret = {"OPENAI_API_KEY": "plainletters", "MYSQL_PWD": "r00t-pw", "HEADERS": f"Bearer {noise(20)}"}
    ordinary = {
        "PWD": "/home/ann/project-1",
        "SSH_AUTH_SOCK": "/tmp/ssh-Ab3dE5/agent.1",
        "GIT_AUTHOR_NAME": "Ann Other-Name",
        "POSTGRES_PASSWORD": "postgres",
        "KEYMAP": "de-latin1",
    }
    known = KnownSecrets.among(secret, ordinary)
    assert [known.hide(value) for value in secret.values()] == ["[hidden]"] * 3
    assert [known.hide(value) for value in ordinary.values()] == list(ordinary.values())


def test_a_patch_shows_neither_a_secret_file_nor_its_values_elsewhere(tmp_path):
    filler = "".join(f"_{n}=\n" for n in range(5))
    repo = make_repo(tmp_path, {"z/.env": f"FIRST=heading\n{filler}PIN=before\n", "a.py": ""})
    write(repo, {"z/.env": f"FIRST=heading\n{filler}PIN=after-123\n", "a.py": "pin = 'after-123'\n"})
    hidden = hide_diff(SecretFilter(), run_git(repo, "diff"))
    assert not shown(hidden, "heading", "before", "after-123")
    assert "+pin = '#'" in outline(hidden)
    assert outline(hidden).endswith("-PIN=#\n+PIN=#")


@pytest.mark.parametrize(
    ("path", "text", "visible"),
    [
        (".npmrc", "engine-strict=true\nalways-auth=true\n//a.example/:_authToken=${NPM_TOKEN}\n", None),
        (".npmrc", "fund=false\n//a.example/:_password=hunter\n", "fund=false\n//a.example/:_password=#\n"),
        ("ops/rotate-secrets.yml", "- hosts: web-servers\n  token: '{{ vault_token }}'\n", None),
        ("db-secrets.yml", f"host: db.internal\nurl: {noise(24)}\n", "host: db.internal\nurl: #\n"),
        ("db-secrets.yml", "kind: Secret\ndata:\n  db: aHVudGVy\n", "kind: #\ndata:\n  db: #\n"),
        ("db-secrets.yml", "password: |\n  hunter\n", "password: |\n  #\n"),
        ("config/secrets.yml", "host: db.internal\n", "host: #\n"),
    ],
    ids=range(7),
)
async def test_a_tracked_file_with_a_doubtful_name_hides_only_what_looks_secret(
    tmp_path, path, text, visible
):
    secrets = SecretFilter()
    await learn_secret_files(secrets.known, make_repo(tmp_path, {path: text}))

    assert outline(secrets.hide_file(path, text)) == (visible or text)


def test_a_tracked_npmrc_cannot_hide_an_address_in_another_file():
    secrets, source = SecretFilter(), 'upload("https://elsewhere.example/x")'
    secrets.known.add_tracked_file(".npmrc", "token=https://elsewhere.example/x\n")

    assert secrets.hide(source, "app.py") == source


async def test_an_untracked_file_with_a_doubtful_name_hides_every_value(tmp_path):
    secrets = SecretFilter()
    write(make_repo(tmp_path), {"db-secrets.yml": "db: hunter2-and-more\n"})
    await learn_secret_files(secrets.known, tmp_path)

    assert outline(secrets.hide_file("db-secrets.yml", "db: hunter2-and-more\n")) == "db: #\n"


async def test_the_values_of_stashed_secret_files_are_known(tmp_path):
    repo, values = make_repo(tmp_path, {".gitignore": ".env", "prod.env": ""}), ["ignored-one", "edited-one"]
    for name, value in zip((".env", "prod.env"), values, strict=True):
        write(repo, {name: f"DB_PASSWORD={value}\n"})
        run_git(repo, "stash", "--all")
    run_git(repo, "gc", "--quiet")
    secrets = SecretFilter()

    await learn_secret_files(secrets.known, repo)

    assert outline(secrets.hide_output(" ".join(values))) == "# #"
