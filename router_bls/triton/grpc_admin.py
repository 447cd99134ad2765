"""`Admin` through a server's gRPC port: for loads, and for all else when HTTP is turned off.

By plain HTTP/2, since the gRPC library is larger than all the rest of a router.
"""

import socket
import ssl
from contextlib import ExitStack
from typing import Any
from urllib.parse import unquote

from google.protobuf.json_format import MessageToDict
from h2.connection import H2Connection
from h2.events import DataReceived, ResponseReceived, StreamEnded, StreamReset, TrailersReceived
from h2.exceptions import H2Error
from tritonclient.grpc import service_pb2

from router_bls.protocol.access import GRPC_PREFIX
from router_bls.protocol.errors import Unavailable
from router_bls.triton.admin import ASK_SECONDS, LOAD_SECONDS, Admin, Unusable, refusal, tokens_for

_PREFIX_BYTES = 5
_LONGEST_ERROR = 1 << 24  # it comes as a header, and a failed load's may list every layer
_FIELDS = {bool: "bool_param", str: "string_param", bytes: "bytes_param"}
_HEADERS = {":method": "POST", ":scheme": "http", ":authority": "localhost"}


class GrpcAdmin(Admin):
    def __init__(self, host: str, port: int, rules: list[str], *, has_tls: bool) -> None:
        super().__init__(host, rules)
        self._place, self._has_tls = (host, port), has_tls

    def is_ready(self, model: str) -> bool:
        return model in self.versions()

    def config(self, model: str) -> Any:
        return self._rpc("model-config", "ModelConfig", name=model)["config"]

    def _statistics(self) -> Any:
        return self._rpc("statistics", "ModelStatistics").get("model_stats", [])

    def _entries(self) -> Any:
        return self._rpc("model-repository", "RepositoryIndex").get("models", [])

    def _change(self, model: str, action: str, parameters: dict[str, Any]) -> None:
        typed = {name: {_FIELDS[type(value)]: value} for name, value in parameters.items()}
        method = f"RepositoryModel{action.title()}"
        self._rpc("model-repository", method, model_name=model, parameters=typed)

    def _rpc(self, api: str, method: str, **fields: Any) -> Any:
        request = getattr(service_pb2, f"{method}Request")(**fields).SerializeToString()
        headers = _HEADERS | {":path": f"/inference.GRPCInferenceService/{method}"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        headers |= {
            GRPC_PREFIX + name: token for name, token in tokens_for(api, self._rules).items()
        }
        peer = H2Connection()
        peer.decoder.max_header_list_size = _LONGEST_ERROR
        peer.initiate_connection()
        peer.send_headers(1, list(headers.items()))
        request = len(request).to_bytes(_PREFIX_BYTES, "big") + request
        seconds = LOAD_SECONDS if api == "model-repository" else ASK_SECONDS
        try:
            body, status = self._exchange(peer, request, seconds)
        except (OSError, H2Error) as error:
            kind = Unavailable if isinstance(error, TimeoutError) else Unusable
            raise kind(f"the server's gRPC port does not answer: {error}") from None
        if status.get(b"grpc-status") != b"0":
            message = unquote(status.get(b"grpc-message", b""))
            is_shut = api == "model-repository" and message.startswith(
                "This protocol is restricted"
            )
            raise Unusable(message) if is_shut else refusal(message)
        reply = getattr(service_pb2, f"{method}Response").FromString(body[_PREFIX_BYTES:])
        return MessageToDict(reply, preserving_proto_field_name=True)

    def _exchange(
        self, peer: H2Connection, unsent: bytes, seconds: int
    ) -> tuple[bytes, dict[bytes, bytes]]:
        """The reply's body, and its headers."""
        with ExitStack() as stack:
            wire = stack.enter_context(socket.create_connection(self._place, seconds))
            if self._has_tls:  # it is our own server, whatever name its certificate has
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
                context.set_alpn_protocols(["h2"])
                wire = stack.enter_context(context.wrap_socket(wire))
            body, headers = b"", dict[bytes, bytes]()
            while True:
                unsent = _send_some(peer, unsent)
                wire.sendall(peer.data_to_send())
                if not (received := wire.recv(1 << 16)):
                    raise ConnectionResetError
                for event in peer.receive_data(received):
                    if isinstance(event, DataReceived):
                        body += event.data
                        peer.acknowledge_received_data(event.flow_controlled_length, 1)
                    elif isinstance(event, ResponseReceived | TrailersReceived):
                        headers.update(event.headers)
                    elif isinstance(event, StreamEnded | StreamReset):
                        return body, headers


def _send_some(peer: H2Connection, data: bytes) -> bytes:
    """As much as the server has room for. Returns the rest."""
    while data and (size := min(peer.local_flow_control_window(1), peer.max_outbound_frame_size)):
        peer.send_data(1, data[:size], end_stream=len(data) <= size)
        data = data[size:]
    return data
