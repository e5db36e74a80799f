"""The format as the manual gives it is enough to check real seals."""

import json
import subprocess
import sys
from base64 import urlsafe_b64decode
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tests.audit import story
from tests.audit.auditor import export, keys, verified
from tests.audit.signed import JWKS, History, signed
from tests.docs.pages import ROOT, tokens


def check_seals(lines, jwks):
    [program] = [each.content for each in tokens(ROOT / "docs" / "audit.md") if "check_seals.py" in each.info]
    Path("export").write_bytes(b"\n".join(lines))
    Path("keys").write_text(json.dumps(jwks))
    return subprocess.run([sys.executable, "-c", program, "export", "keys"], capture_output=True, text=True)


def test_the_manuals_program_agrees_on_a_history_with_every_type_of_event(sqlite_world):
    team = story.tell(sqlite_world)
    result = verified(team)
    assert check_seals(export(team), keys(team)).stdout == f"OK {result.events} {result.head}\n"


def test_the_manuals_program_spells_every_character_as_the_seals_do():
    texts = ["".join(map(chr, range(0x100))), "\u2028", "\uffff", "\U0001f600"]
    events = History().add("workspace.runs_counted", "acme", runs={text: text for text in texts}).events
    assert check_seals(signed(events, len(events)), JWKS).stdout.startswith("OK")


def test_the_manuals_program_refuses_an_edit_a_cut_and_a_false_signature(lines, jwks):
    assert check_seals(lines, jwks).returncode == 0
    edited = [lines[0], lines[1].replace(b'"time":"2027', b'"time":"2026'), *lines[2:]]
    backdated = [*lines[:-1], lines[-1].replace(b'"signed_at":"2027', b'"signed_at":"2026')]
    assert "event 1" in check_seals(edited, jwks).stderr
    assert "cut off" in check_seals(lines[:-1], jwks).stderr
    assert "InvalidSignature" in check_seals(backdated, jwks).stderr


def test_a_reports_seal_signs_what_the_manual_says(saved, jwks):
    report = json.loads((saved / "report.json").read_bytes())
    seal = report.pop("seal")
    body = json.dumps(report, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    [x] = [key["x"] for key in jwks["keys"] if key["kid"] == seal["kid"]]
    Ed25519PublicKey.from_public_bytes(urlsafe_b64decode(f"{x}==")).verify(  # Raises if it differs.
        urlsafe_b64decode(f"{seal['signature']}=="),
        f"timekept report v1\n{seal['signed_at']}\n{body}".encode(),
    )
