"""Which addresses the service may call: agents and webhooks alike."""

import asyncio
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

import aiohttp
from yarl import URL

from timekept.domain.errors import Invalid

REFUSED = "address refused"
_LOOKUP_SECONDS = 2
_NAT64 = ip_network("64:ff9b::/96")


class AddressRefused(OSError):
    pass


@dataclass(frozen=True)
class AddressRules:
    allowed: tuple[IPv4Network | IPv6Network, ...] = ()
    allow_private: bool = False  # Set when the service itself listens only on loopback.

    def objection(self, address: str) -> str | None:
        """Why an IP address may not be called, or None."""
        ip = _unwrapped(ip_address(address.partition("%")[0]))
        if ip.is_link_local:
            return f"{ip} is link-local, which is never allowed"
        if ip.is_unspecified or ip.is_multicast:
            return f"{ip} is not the address of a host"
        if _is_public(ip) or self.allow_private or any(ip in network for network in self.allowed):
            return None
        return f"{ip} is a loopback or private address; an admin can allow it with --allow-networks"

    async def check(self, field: str, url: str) -> str:
        """Return the URL unless its address is refused. A name that does not resolve yet is accepted."""
        parsed = web_url(field, url)
        for address in await _addresses(parsed.raw_host or ""):
            if objection := self.objection(address):
                raise Invalid(field, objection, "address_refused")
        return str(parsed)

    def session(self) -> aiohttp.ClientSession:
        """A client that checks each resolved address just before it connects."""
        connector = aiohttp.TCPConnector(
            limit=0,
            socket_factory=self._socket,
            # Under uvicorn's 5 s, so that no call is sent on a connection that the agent is closing.
            keepalive_timeout=2,
        )
        return aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(total=None, connect=10),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept-Encoding", "Accept", "User-Agent"),
        )

    def _socket(self, target: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, address = target
        if objection := self.objection(str(address[0])):
            raise AddressRefused(f"{REFUSED}: {objection}")
        return socket.socket(family, kind, protocol)


def web_url(field: str, text: str) -> URL:
    try:
        url = URL(text)
        usable = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        usable = False
    if not usable:
        raise Invalid(field, "must be an http or https URL")
    if url.user or url.password:
        raise Invalid(field, "must not hold a user name or password")
    return url


def _is_public(ip: IPv4Address | IPv6Address) -> bool:
    """`is_global` alone passes IPv6's site-local range and its reserved ones, which local networks may route."""
    return ip.is_global and not ip.is_reserved and not (isinstance(ip, IPv6Address) and ip.is_site_local)


def _unwrapped(ip: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address inside an IPv6 one, where there is one."""
    if isinstance(ip, IPv4Address):
        return ip
    return ip.ipv4_mapped or ip.sixtofour or (IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else ip)


async def _addresses(host: str) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    with suppress(OSError, ValueError):
        async with asyncio.timeout(_LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        return [str(address[0]) for *_, address in found]
    return []
