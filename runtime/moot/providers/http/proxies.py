"""Which proxy the environment names for an address. httpx fails on IPv6 ranges in NO_PROXY."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass_environment  # type: ignore[attr-defined]


def proxy_for(scheme: str, host: str, port: int | None) -> str | None:
    proxies = getproxies()
    if not (proxy := proxies.get(scheme) or proxies.get("all")):
        return None
    entries = [entry.strip().rpartition("://")[2] for entry in proxies.get("no", "").split(",")]
    for entry in entries:
        with suppress(ValueError):
            if entry == "*" or ip_address(host) in ip_network(entry.strip("[]"), strict=False):
                return None
    name = f"[{host}]" if ":" in host else host
    if proxy_bypass_environment(f"{name}:{port}" if port else name, {"no": ",".join(entries)}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
