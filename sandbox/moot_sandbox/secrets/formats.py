"""Secrets that show by their form: vendors' tokens, and credentials in URLs.

Each pattern starts with fixed text and has bounded repeats, so a search takes linear time.
"""

import re
from collections.abc import Iterator
from functools import cache

from moot_sandbox.secrets.found import Found

# The pattern of a token's prefix, and of the rest.
_TOKENS = (
    (r"sk-", r"[\w-]{20,400}"),  # OpenAI, Anthropic, OpenRouter, DeepSeek
    (r"(?:xai|pplx|csk|nvapi)-", r"[\w-]{32,200}"),
    (r"(?:gsk|hf|r8|npm)_", r"[A-Za-z0-9]{30,200}"),  # Groq, Hugging Face, Replicate, npm
    (r"(?:fw|vc[aikpr])_", r"[A-Za-z0-9]{20,200}"),  # Fireworks, Vercel
    (r"cf(?:ut|at|k)_", r"[A-Za-z0-9]{40,64}"),  # Cloudflare
    (r"(?:tgp_v1|sb_secret)_", r"[\w-]{20,200}"),  # Together, Supabase
    (r"AIza", r"[\w-]{30,60}"),  # Google's API keys
    (r"AQ\.", r"[\w-]{30,400}"),  # Gemini
    (r"(?:GOCSPX-|ya29\.(?:[a-z]\.)?|1//0)", r"[\w-]{24,4000}"),  # Google's OAuth secrets and tokens
    (r"(?:ABSK|bedrock-api-key-)", r"[A-Za-z0-9+/]{40,8000}={0,2}"),
    (r"ops_eyJ", r"[\w+/-]{100,4000}={0,2}"),  # 1Password
    (r"gh[opsur]_", r"[A-Za-z0-9]{20,255}"),
    (r"github_pat_", r"\w{22,255}"),
    (r"gl(?:pat|ptt|rt|dt|cbt|oas|soat|agent)-", r"[\w-]{20,300}(?:\.\w{2}\.\w{9})?"),
    (r"(?:AKIA|ASIA)", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),
    (r"(?:xox[abeoprs]|xapp)-", r"\d[A-Za-z0-9-]{10,250}"),  # Slack
    (r"hooks\.slack\.com/(?:services|workflows|triggers)/", r"[A-Za-z0-9/]{24,120}"),
    (r"discord(?:app)?\.com/api/webhooks/", r"\d{10,22}/[\w-]{40,100}"),
    (r"(?:[sr]k_(?:live|test)|whsec)_", r"[A-Za-z0-9]{16,250}"),  # Stripe
    (r"SG\.", r"[\w-]{16,32}\.[\w-]{32,64}"),
    (r"pypi-", r"Ag[\w-]{40,2000}"),
    (r"rubygems_", r"[a-f0-9]{48}"),
    (r"dckr_[po]at_", r"[\w-]{24,64}"),
    (r"(?:do[opr]_v1_|shp(?:at|ca|pa|ss)_|dapi|sbp_)", r"[a-f0-9]{32,64}"),
    (r"sq0(?:atp|csp)-", r"[\w-]{22,60}"),
    (r"hv[sb]\.", r"[\w-]{24,400}"),  # Vault
    (r"(?:lin_api_|ntn_|figd_|glsa_|nfp_|sntry[su]_|lsv2_(?:pt|sk)_|PMAK-|tskey-|ATATT3)", r"[\w=-]{30,400}"),
    (r"dp\.(?:pt|st|sa|ct)\.", r"[\w.-]{40,90}"),  # Doppler
    (r"AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    (r"eyJ", r"[\w-]{10,400}+\.eyJ[\w-]{10,4000}+\.[\w-]{20,1400}"),  # A signed JSON Web Token
)
# These have no prefix, but their vendors fix the name that they go by.
_NAMED = (
    r"(?i:aws_?secret_?(?:access_?)?key|SecretAccessKey)[\"']?\s{0,9}[:=]\s{0,9}[\"']?([A-Za-z0-9/+]{40})\b",
    r"(?:AccountKey|SharedAccessKey)=([A-Za-z0-9/+]{40,90}={0,2})",
    # The lookahead spares a name of capitalised words, as in `http_auth=HTTPBasicAuthentication`.
    r"_auth(?:Token)?=(?!(?:[a-z_]{1,30}\.){0,5}(?:[A-Z]{1,6}\d?[a-z]{2,20}+\d?){2,9}(?![\w/+=-]))"
    r"[\"']?([\w/+=.-]{16,400})",
    r"(?i:authorization)[\"']?: {0,2}[\"']?(?i:basic|bearer|token) ([\w/+=.~-]{24,2000})",
)
# Azure marks its keys in the middle.
_AZURE_KEY = r"JQQJ99(?<=[A-Za-z0-9]{58})[A-Za-z0-9]{26}(?:[A-Za-z0-9]{2}==)?"
_BEFORE_AZURE_MARK = 52
# A password may hold a bare @, so the last one before the host ends it.
# In `docker://node:20@sha256:...`, what looks like a user and a password is an image and its tag.
_USERINFO = r"://([^\s/:@\"'<>\\]{0,200}+)(?::([^\s/\"'<>\\]{1,400}))?@(?=[\w\[$%{])(?!sha(?:256|512):)"
_QUERY = (
    r"[?&;](?i:password|passwd|pwd|(?:access_|private_|auth_)?token|api_?key|sig)=([\w%.~+/=!*-]{1,2000})"
)
_PLACEHOLDER_VALUE = re.compile(
    r"\$[A-Za-z_]+|\$[A-Z_0-9]+|\$\d|%\w+%|%[sv]|.*(?:\{.*\}|\$\(|%\(|\[withheld-).*|[\[(].*[\])]|[*.xX…]+"
    r"|(?i:(?:my|your|the)?[_-]?(?:pass(?:word|wd)?|pwd?|secret|token))"
)
# As in `sk-ecdsa-sha2-nistp256-cert-v01`, whose digits make it look random.
_SSH_KEY_TYPE = re.compile(r"(?:ecdsa-sha2-nistp\d+|ssh-ed25519)(?:-[a-z]+\d*)*")
_AFTER_A_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])(?<!%[0-9A-F]{2})(?<!\[\dm)(?<!\d\dm)")


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def looks_random(text: str) -> bool:
    """Return whether letters, capitals and digits alternate more often than they do in names."""
    changes = len(re.findall(r"[a-z](?=[A-Z\d])|\d(?=[A-Za-z])|[A-Z](?=\d)", text))
    return changes >= max(2, min(len(text), 80) // 8)


def find_tokens(text: str) -> Iterator[Found]:
    for prefix, rest in _TOKENS:
        for match in _compiled(f"{prefix}({rest})").finditer(text):
            if not _AFTER_A_WORD.match(text, match.start()) and _looks_like_a_token(match[1]):
                yield Found(*match.span(), "token")
    for match in _compiled(_AZURE_KEY).finditer(text):
        yield Found(match.start() - _BEFORE_AZURE_MARK, match.end(), "token")
    for pattern in _NAMED:
        for match in _compiled(pattern).finditer(text):
            if _looks_like_a_token(match[1]):
                yield Found(*match.span(1), "token")


def _looks_like_a_token(rest: str) -> bool:
    """Tell a token from a name such as `sk-toggleable-content-label`, and from a row of x."""
    if re.fullmatch(r"[xX_.-]+", rest) or _SSH_KEY_TYPE.fullmatch(rest):
        return False
    return looks_random(rest) or any(len(word) >= 16 for word in re.split(r"[_./-]", rest))


def find_url_passwords(text: str) -> Iterator[Found]:
    for match in _compiled(_USERINFO).finditer(text):
        user, password = match.groups()
        if len(user) >= 20 and user.replace("_", "").replace("-", "").isalnum() and looks_random(user):
            yield Found(*match.span(1), "url_password")
        if password and not _PLACEHOLDER_VALUE.fullmatch(password):
            yield Found(*match.span(2), "url_password")
    for match in _compiled(_QUERY).finditer(text):
        if len(match[1]) >= 8 and looks_random(match[1]):
            yield Found(*match.span(1), "url_password")
