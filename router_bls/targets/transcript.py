from router_bls.backend.transcript import RATE as RATE
from router_bls.backend.transcript import Transcript as Transcript
