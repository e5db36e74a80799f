"""Throwaway certificates and NATS credentials for a server on loopback."""

import json
import os
from base64 import urlsafe_b64encode
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import nkeys
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def certificate(folder, name):
    """Self-signed, so it is its own authority. Returns the paths of the certificate and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    signed = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, SHA256())
    )
    paths = folder / f"{name}.pem", folder / f"{name}.key"
    paths[0].write_bytes(signed.public_bytes(Encoding.PEM))
    paths[1].write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return paths


def operator_mode(credentials_file):
    """Writes a user's credentials, and returns the configuration of a server that takes only those."""
    operator, user = _key(nkeys.PREFIX_BYTE_OPERATOR), _key(nkeys.PREFIX_BYTE_USER)
    system, account = _key(nkeys.PREFIX_BYTE_ACCOUNT), _key(nkeys.PREFIX_BYTE_ACCOUNT)
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    limits = unlimited | dict.fromkeys(("conn", "mem_storage", "disk_storage", "streams", "consumer"), -1)
    parts = {
        "NATS USER JWT": _jwt(account, user, type="user", **unlimited),
        "USER NKEY SEED": user.seed.decode(),
    }
    credentials_file.write_text(
        "".join(f"-----BEGIN {name}-----\n{text}\n------END {name}------\n\n" for name, text in parts.items())
    )
    accounts = {
        system.public_key.decode(): _jwt(operator, system, type="account"),
        account.public_key.decode(): _jwt(operator, account, type="account", limits=limits),
    }
    return (
        f'operator: "{_jwt(operator, operator, type="operator")}"\n'
        f'system_account: "{system.public_key.decode()}"\n'
        f"resolver: MEMORY\nresolver_preload: {json.dumps(accounts)}"
    )


def _key(prefix):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def _jwt(issuer, subject, **claims):
    payload = {
        "iss": issuer.public_key.decode(),
        "sub": subject.public_key.decode(),
        "nats": {**claims, "version": 2},
    }
    text = b".".join(
        _base64(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, payload)
    )
    return (text + b"." + _base64(issuer.sign(text))).decode()


def _base64(data):
    return urlsafe_b64encode(data).rstrip(b"=")
