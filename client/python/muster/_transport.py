"""Opens a channel to a coordinator as `muster` does; docs/security.md gives the rules."""

import datetime
import hashlib
import ipaddress
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from muster._errors import Unreachable

_PROBE_SECONDS = 10
_OPTIONS = [
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.max_metadata_size", 1 << 20),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]


@dataclass(frozen=True)
class Endpoint:
    """`credentials` are gRPC's, if the user has given a CA."""

    address: str
    token: str | None
    credentials: Any
    insecure: bool

    def open(self) -> tuple[Any, str | None]:
        """Returns a channel, and the token to send on it. Finding out which sends no token."""
        if self.credentials is not None:
            channel = grpc.secure_channel(self.address, self.credentials, _OPTIONS)
            return channel, self.token or _home_token()
        channel = grpc.insecure_channel(self.address, _OPTIONS)
        failure = _probe(channel)
        token = self.token or _home_token()
        if failure is None and (not token or self.insecure or _is_loopback(self.address)):
            return channel, token
        channel.close()
        if failure is None:
            raise self.refused(
                "it has no TLS, so the token and the data would cross the network in the clear. "
                "To allow that, pass insecure=True or set MUSTER_INSECURE=1."
            )
        # A listener that has TLS hangs up on one who has not.
        if "closed" not in failure and "reset" not in failure:
            raise self.unreachable(failure)
        if not token:
            raise self.refused("it hung up. If it needs its token, set MUSTER_TOKEN.")
        options = [*_OPTIONS, ("grpc.ssl_target_name_override", "muster-coordinator")]
        credentials = grpc.ssl_channel_credentials(_authority_of(token))
        channel = grpc.secure_channel(self.address, credentials, options)
        if (failure := _probe(channel)) is None:
            return channel, token
        channel.close()
        if "certificate" not in failure.lower():
            raise self.unreachable(failure)
        raise self.refused("the token is wrong. If it has a certificate of its own, pass tls_ca.")

    def unreachable(self, details: str) -> Unreachable:
        return Unreachable(
            f"cannot reach the coordinator at {self.address}: {details.rpartition(': ')[2]}. "
            "Set MUSTER_ADDRESS, or use `with muster.local():` for a private cluster."
        )

    def refused(self, why: str) -> Unreachable:
        return Unreachable(f"the coordinator at {self.address} refused: {why}")


def _probe(channel: Any) -> str | None:
    """Why no connection comes about, if none does."""
    try:
        channel.unary_unary("/muster.v1.ClientService/FindUpload")(b"", _PROBE_SECONDS)
    except grpc.RpcError as error:
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            return str(error.details())
    return None


def _home_token() -> str | None:
    try:
        return (Path.home() / ".muster" / "token").read_text().strip()
    except (OSError, RuntimeError):
        return None


def _is_loopback(address: str) -> bool:
    if address.startswith("unix:"):
        return True
    try:
        found = socket.getaddrinfo(address.rpartition(":")[0].strip("[]"), None)
    except OSError:
        return False
    return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)


def _authority_of(token: str) -> bytes:
    """The certificate of the CA that the token gives, as core/rpc/token_tls.cc makes it."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    secret = hashlib.scrypt(
        token.encode(), salt=b"muster-ca-1", n=1 << 15, r=8, p=1, maxmem=64 << 20, dklen=32
    )
    key = ec.derive_private_key(int.from_bytes(secret, "big") % 2**255 | 1, ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "muster-ca")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(1)
        .not_valid_before(datetime.datetime(1970, 1, 1))
        .not_valid_after(datetime.datetime(9999, 12, 31))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM)
