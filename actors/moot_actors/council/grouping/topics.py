"""The common kinds of defect, so that "race" and "not thread-safe" have something in common.

English only: findings in other languages are compared by their words and places alone.
"""

import re

# Each entry is the start of a word or phrase. One that ends in a space is a whole word.
_VOCABULARY = {
    "access": "authoriz|authoris|unauthori|permission|privileg|access control|idor |ownership|rbac ",
    "authentication": "authenticat|unauthenticat|anonymous|impersonat",
    "blocking": "synchronous|asynchronous|async |blocking|event loop|background|queue|await",
    "bounds": "off by one|out of bounds|out of range|indexerror|overflow|underflow|boundar",
    "caching": "cach|stale|invalidat|ttl |memoi|evict",
    "compatibility": "backward|breaking change|compatib|incompatib|deprecat|versioning",
    "concurrency": "race |races |racy |concurren|mutex|lock|atomic|thread safe|synchroniz|simultaneous|"
    "toctou|deadlock|interleav|lost update|at the same time",
    "cryptography": "hash|md5 |sha1 |salt|unsalt|bcrypt|argon|encrypt|unencrypt|cipher|crypto",
    "dead code": "unused|dead code|unreachable|never used|redundant",
    "documentation": "docstring|comment|documentation|undocumented|readme|typo|misspel",
    "duplicates": "idempoten|duplicat|dedup|twice|double|at least once|exactly once",
    "errors": "swallow|silent|ignor|unhandled|uncaught|catch|except |error handling|suppress",
    "forgery": "csrf |xsrf |samesite|forg",
    "hanging": "timeout|time out|times out|hang|forever|for ever|indefinite|deadline|stall",
    "injection": "inject|sqli |interpolat|concatenat|parameteri|unescap|escap|sanitiz|sanitis|unsanit|xss |"
    "cross site script|innerhtml|eval |shell |prepared statement",
    "leaks": "leak|unclosed|clos|releas|cleanup|clean up|dispos|freed ",
    "money": "float|rounding|precision|decimal|cents ",
    "null": "null|nil |none |undefined|nonetype|npe |dereferenc|optional chaining",
    "observability": "log |logs |logg|metric|monitor|alert|observab|tracing|audit",
    "paths": "traversal|symlink|zip slip|outside the dir|arbitrary file",
    "privacy": "pii |personal|privacy|gdpr |sensitive|redact|mask",
    "randomness": "random|predictab|guessab|entropy|csprng",
    "recovery": "rollback|roll back|revers|irrevers|backup|restore|undo ",
    "redundancy": "single point|spof |failover|replica|high availab|outage",
    "retries": "retry|retries|retried|backoff|back off|jitter|thundering",
    "round trips": "n 1 |batch|unbatch|bulk |round trip|in a loop|per row|one by one|one at a time|prefetch",
    "secrets": "secret|credential|password|api key|hardcod|hard cod|plaintext",
    "size": "unbounded|paginat|no limit|out of memory|oom |into memory|grows|size limit",
    "slow search": "index |indexes |indexed|unindexed|full scan|table scan|quadratic|linear s",
    "tests": "test|untested|coverage|assert",
    "throttling": "rate limit|throttl|brute|flood|denial of service|dos |quota",
    "time": "timezone|time zone|utc |dst |daylight|clock",
    "transactions": "transaction|partial|inconsisten",
    "transport": "tls |ssl |https |certificate|mitm |man in the middle|cleartext",
    "validation": "validat|unvalidat|malformed|untrusted|user supplied|user controlled|tamper",
}
_TOPIC_OF = {start: topic for topic, starts in _VOCABULARY.items() for start in starts.split("|")}
_STARTS = re.compile(f"(?<= )(?:{'|'.join(sorted(_TOPIC_OF, key=len, reverse=True))})")
_SEPARATORS = re.compile(r"[\W_]+")

_MORE = re.compile(r"(?:add|allow|enable|extend|increase|introduce|keep|lengthen|raise|widen)\b")
_LESS = re.compile(r"(?:decrease|delete|disable|drop|forbid|lower|narrow|reduce|remove|shorten|shrink)\b")


def topics(text: str) -> set[str]:
    return {_TOPIC_OF[start] for start in _STARTS.findall(_SEPARATORS.sub(" ", f" {text.lower()} "))}


def direction(summary: str) -> int:
    """1 if it opens by asking for more of something, -1 if for less, else 0."""
    opening = summary.lstrip().lower()
    return bool(_MORE.match(opening)) - bool(_LESS.match(opening))
