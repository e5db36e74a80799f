"""The audit export, and why a schedule did or did not run."""

from timekept.adapters.api.gate import router
from timekept.adapters.operations.access import READERS

readers = router(*READERS)
ROUTERS = (readers,)
