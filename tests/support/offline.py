"""Name resolution for a virtual loop that asks no resolver."""

import socket


def resolve_only(world, names=None):
    """`names` maps a host to its addresses. Any other name does not exist."""

    async def getaddrinfo(host, port, **_):
        if host not in (names or {}):
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, 0)) for address in names[host]]

    world.loop.getaddrinfo = getaddrinfo
