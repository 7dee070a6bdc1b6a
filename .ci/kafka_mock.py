"""librdkafka's mock Kafka cluster, and a second way in that asks for TLS and SASL, which the mock lacks.

Usage: kafka_mock.py FOLDER PASSWORD. FOLDER holds the certificates, and gets `kafka.exports` once all is ready.
librdkafka itself logs in by each mechanism to fill the topic `compressed`, which checks the gate against a second client.
"""

import base64
import contextlib
import hashlib
import hmac
import secrets
import socket
import ssl
import struct
import sys
import threading
from pathlib import Path

from confluent_kafka import Producer  # type: ignore[import-not-found, import-untyped, unused-ignore]

HOST, USER = "127.0.0.1", "medal"
METADATA, HANDSHAKE, API_VERSIONS, AUTHENTICATE = 3, 17, 18, 36
UNSUPPORTED_VERSION, AUTHENTICATION_FAILED = 35, 58
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


def receive(peer: socket.socket) -> bytes:
    def exactly(count: int) -> bytes:
        data = b""
        while len(data) < count:
            data += peer.recv(count - len(data)) or closed()
        return data

    return exactly(int.from_bytes(exactly(4), "big"))


def closed() -> bytes:
    raise ConnectionError


def send(peer: socket.socket, message: bytes) -> None:
    peer.sendall(struct.pack(">i", len(message)) + message)


def string(text: str) -> bytes:
    return struct.pack(">h", len(text)) + text.encode()


class Login:
    """The server's side of SASL PLAIN (RFC 4616) and SCRAM (RFC 5802)."""

    def __init__(self, mechanism: str, password: str) -> None:
        self.mechanism, self.password = mechanism, password
        self.salt, self.transcript, self.is_done = secrets.token_bytes(16), "", False

    def step(self, message: str) -> str | None:
        """The reply, or None to refuse."""
        if self.mechanism == "PLAIN":
            self.is_done = message.split("\0")[1:] == [USER, self.password]
            return "" if self.is_done else None
        if not self.transcript:
            bare = message.split(",", 2)[2]
            user, nonce = (part[2:] for part in bare.split(",")[:2])
            challenge = f"r={nonce}{secrets.token_hex(8)},s={base64.b64encode(self.salt).decode()},i=4096"
            self.transcript = f"{bare},{challenge}"
            return challenge if user == USER else None
        digest = "sha" + self.mechanism[-3:]
        final, proof = message.rsplit(",p=", 1)
        signed = f"{self.transcript},{final}".encode()
        salted = hashlib.pbkdf2_hmac(digest, self.password.encode(), self.salt, 4096)
        client_key, server_key = (hmac.digest(salted, name, digest) for name in (b"Client Key", b"Server Key"))
        signature = hmac.digest(hashlib.new(digest, client_key).digest(), signed, digest)
        self.is_done = base64.b64decode(proof) == bytes(a ^ b for a, b in zip(client_key, signature))
        return "v=" + base64.b64encode(hmac.digest(server_key, signed, digest)).decode() if self.is_done else None


def serve(client: socket.socket, context: ssl.SSLContext, mock_port: int, password: str) -> None:
    own_address, mock_address = (HOST.encode() + struct.pack(">i", n) for n in (client.getsockname()[1], mock_port))
    login = Login("PLAIN", password)
    with (
        contextlib.suppress(OSError),
        context.wrap_socket(client, server_side=True) as secure,
        socket.create_connection((HOST, mock_port)) as mock,
    ):
        while True:
            request = receive(secure)
            api, version, reply_to, name_length = struct.unpack_from(">hh4sh", request)
            body = request[10 + max(name_length, 0) :]
            if api == API_VERSIONS and version > 0:
                send(secure, reply_to + struct.pack(">hihhh", UNSUPPORTED_VERSION, 1, API_VERSIONS, 0, 0))
            elif api == API_VERSIONS:
                send(mock, request)
                reply = receive(mock)
                apis = [
                    each for each in struct.iter_unpack(">hhh", reply[10:]) if each[0] not in (HANDSHAKE, AUTHENTICATE)
                ]
                apis += [(HANDSHAKE, 0, 1), (AUTHENTICATE, 0, 0)]
                send(
                    secure,
                    reply_to + struct.pack(">hi", 0, len(apis)) + b"".join(struct.pack(">hhh", *a) for a in apis),
                )
            elif api == HANDSHAKE:
                login = Login(body[2:].decode(), password)
                send(secure, reply_to + struct.pack(">hi", 0, len(MECHANISMS)) + b"".join(map(string, MECHANISMS)))
            elif api == AUTHENTICATE:
                answer = login.step(body[4:].decode())
                code, error = (AUTHENTICATION_FAILED, "Authentication failed") if answer is None else (0, "")
                payload = (answer or "").encode()
                send(
                    secure,
                    reply_to + struct.pack(">h", code) + string(error) + struct.pack(">i", len(payload)) + payload,
                )
            elif login.is_done:
                send(mock, request)
                reply = receive(mock)
                send(secure, reply.replace(mock_address, own_address) if api == METADATA else reply)
            else:
                return


def fill(port: int, folder: Path, password: str) -> None:
    for number, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        producer = Producer(
            {
                "bootstrap.servers": f"{HOST}:{port}",
                "security.protocol": "SASL_SSL",
                "ssl.ca.location": str(folder / "ca.pem"),
                "ssl.endpoint.identification.algorithm": "none",
                "sasl.mechanism": MECHANISMS[number % len(MECHANISMS)],
                "sasl.username": USER,
                "sasl.password": password,
                "compression.type": codec,
            }
        )
        # A batch that does not shrink is sent as it is.
        producer.produce("compressed", f'{{"codec":"{codec}","padding":"{"x" * 500}"}}', partition=number)
        if producer.flush(30):
            sys.exit(f"a {codec} message was not delivered")


def main() -> None:
    folder, password = Path(sys.argv[1]), sys.argv[2]
    cluster = Producer({"test.mock.num.brokers": 1})
    (broker,) = cluster.list_topics(timeout=30).brokers.values()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    gate = socket.create_server((HOST, 0))

    def accept() -> None:
        while True:
            threading.Thread(target=serve, args=(gate.accept()[0], context, broker.port, password), daemon=True).start()

    acceptor = threading.Thread(target=accept, daemon=True)
    acceptor.start()
    port = gate.getsockname()[1]
    fill(port, folder, password)
    exports = f"export MEDAL_TEST_KAFKA={HOST}:{broker.port} MEDAL_TEST_KAFKA_SECURE={HOST}:{port}\n"
    (folder / "kafka.exports").write_text(exports)
    acceptor.join()


if __name__ == "__main__":
    main()
