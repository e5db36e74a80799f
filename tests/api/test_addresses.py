"""The judgement alone: nothing here opens a socket or asks a resolver."""

from ipaddress import ip_network

import pytest

from tests.support import wire
from tests.support.offline import resolve_only
from timekept.adapters.outbound.addresses import AddressRules

EVERYTHING = AddressRules((ip_network("0.0.0.0/0"), ip_network("::/0")), allow_private=True)
LINK_LOCAL = [
    "169.254.7.7",
    "fe80::1",
    "fe80::1%eth0",
    "::ffff:169.254.7.7",
    "64:ff9b::a9fe:707",
    "2002:a9fe:707::",
]
PRIVATE = [
    "127.0.0.1",
    "::1",
    "10.1.2.3",
    "172.16.0.1",
    "192.168.1.1",
    "100.64.0.1",
    "fd12::1",
    "fec0::1",
    "::10.1.2.3",
    "64:ff9b:1::a01:203",
    "::ffff:10.1.2.3",
]


@pytest.mark.parametrize("address", [*LINK_LOCAL, "0.0.0.0", "::", "224.0.0.1", "ff02::1"])
def test_no_setting_allows_a_link_local_or_hostless_address(address):
    assert EVERYTHING.objection(address)


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_needs_leave(address):
    assert "--allow-networks" in AddressRules().objection(address)
    assert AddressRules(allow_private=True).objection(address) is None


def test_an_allowed_network_opens_nothing_beside_it():
    rules = AddressRules((ip_network("10.1.0.0/16"),))
    assert [address for address in PRIVATE if not rules.objection(address)] == ["10.1.2.3", "::ffff:10.1.2.3"]


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1"])
def test_a_public_address_is_allowed(address):
    assert AddressRules().objection(address) is None


def test_agents_and_webhooks_are_judged_by_what_their_name_resolves_to(make_world, tmp_path):
    world = make_world(data=tmp_path, host="0.0.0.0", allow_networks="127.0.0.1/32,10.1.0.0/16")
    names = {
        "allowed.test": ["10.1.0.5"],
        "mixed.test": ["10.1.0.5", "10.2.0.5"],
        "local.test": ["169.254.7.7"],
    }
    resolve_only(world, names)
    team = world.team()
    for host, refused in {
        "allowed.test": False,
        "not-yet.test": False,
        "mixed.test": True,
        "local.test": True,
        "127.0.0.2": True,
        "[::1]": True,
        "[::ffff:169.254.7.7]": True,
    }.items():
        for response in (
            team.manager.request("POST", "webhooks", {"url": f"https://{host}/hook"}),
            team.agent_key.request("POST", team.sdk_events, wire.registration(f"https://{host}")),
        ):
            assert response.json().get("code") == ("address_refused" if refused else None), host
