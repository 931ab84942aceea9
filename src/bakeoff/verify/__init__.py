"""Running a verifier on a candidate, and saying whose fault a failure was."""

from bakeoff.verify.blame import verify
from bakeoff.verify.preflight import check_verifiable
from bakeoff.verify.service import port_turn, service_of, with_external_service

__all__ = ["check_verifiable", "port_turn", "service_of", "verify", "with_external_service"]
