"""Made-up secrets. They are built here, so that no scanner finds one in the repository."""

import base64
import random
import re
import string
import textwrap

PLACEHOLDER = re.compile(r"\[withheld-secret-[0-9a-f]{8}\]")


def noise(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(f"{length}:{seed}").choices(alphabet, k=length))


def key_lines(seed=0, size=616, width=64):
    return textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), width)


def key_block(lines, kind="RSA "):
    label = f"{kind}PRIVATE KEY-----"
    return "\n".join([f"-----BEGIN {label}", *lines, f"-----END {label}", ""])


def shown(text, *secrets):
    """The secrets of which the text holds eight characters in a row, or all of a shorter one."""
    return [s for s in secrets if any(s[at : at + 8] in text for at in range(max(1, len(s) - 7)))]


TOKEN = f"ghp_{noise(36)}"
KEY_LINES = key_lines()
KEY = key_block(KEY_LINES)
