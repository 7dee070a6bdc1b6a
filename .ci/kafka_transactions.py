"""A way into the mock Kafka cluster that adds what the mock lacks: the effect of transactions on a reader.

Usage: kafka_transactions.py FOLDER MOCK_PORT. FOLDER gets `transactions.exports` once it listens.

It writes a marker when a producer ends a transaction, and answers a reader as a broker does: up to the last stable
offset, with the aborted transactions listed, and with no zstd before Fetch version 10. The tests check it against
librdkafka's own consumer.
"""

import contextlib
import io
import socket
import struct
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from kafka_mock import API_VERSIONS, HOST, UNSUPPORTED_VERSION, receive, send, string

PRODUCE, FETCH, LIST_OFFSETS, ADD_PARTITIONS, END_TRANSACTION = 0, 1, 2, 24, 26
VERSIONS = {FETCH: (4, 10), LIST_OFFSETS: (2, 2), ADD_PARTITIONS: (0, 0), END_TRANSACTION: (0, 1)}
ZSTD, TRANSACTIONAL, CONTROL = 4, 0x10, 0x20
UNSUPPORTED_COMPRESSION = 76
EARLIEST = -2

# The partitions that each producer's open transaction has named.
named: dict[int, set[tuple[str, int]]] = {}


class Fields(io.BytesIO):
    def take(self, form: str) -> tuple[int, ...]:
        return struct.unpack(f">{form}", self.read(struct.calcsize(f">{form}")))

    def int32(self) -> int:
        return self.take("i")[0]

    def string(self) -> str:
        return self.read(max(self.take("h")[0], 0)).decode()


@dataclass
class Batch:
    first: int
    end: int
    attributes: int
    producer: int
    whole: bytes


class Log:
    """A partition, read whole from the mock."""

    def __init__(self, mock: socket.socket, topic: str, partition: int) -> None:
        self.batches: list[Batch] = []
        self.end = 0
        while records := self.fetch(mock, topic, partition):
            while records:
                first, length, attributes, last, producer = struct.unpack_from(">qi9xhi16xq", records)
                self.end = first + last + 1
                self.batches.append(Batch(first, self.end, attributes, producer, records[: 12 + length]))
                records = records[12 + length :]
        began: dict[int, int] = {}
        # Each is a producer, the transaction's first offset, and its marker's.
        self.aborted: list[tuple[int, int, int]] = []
        for batch in self.batches:
            if batch.attributes & CONTROL:
                first = began.pop(batch.producer, batch.first)
                if batch.whole.endswith(marker_record(commits=False)):
                    self.aborted.append((batch.producer, first, batch.first))
            elif batch.attributes & TRANSACTIONAL:
                began.setdefault(batch.producer, batch.first)
        self.last_stable = min(began.values(), default=self.end)

    def fetch(self, mock: socket.socket, topic: str, partition: int) -> bytes:
        limits = struct.pack(">iiiib", -1, 0, 0, 1 << 24, 0)
        reply = ask(mock, FETCH, 4, limits + only(topic, partition) + struct.pack(">qi", self.end, 1 << 24))
        return reply[4 + len(only(topic, partition)) + struct.calcsize(">hqqii") :]


def ask(mock: socket.socket, api: int, version: int, body: bytes) -> bytes:
    send(mock, struct.pack(">hhih", api, version, 0, -1) + body)
    return receive(mock)[4:]


def only(topic: str, partition: int) -> bytes:
    return struct.pack(">i", 1) + string(topic) + struct.pack(">ii", 1, partition)


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def marker_record(commits: bool) -> bytes:
    key, value = struct.pack(">hh", 0, commits), struct.pack(">hi", 0, 0)
    # Lengths are zigzag varints, and so doubled.
    record = bytes([0, 0, 0, 2 * len(key)]) + key + bytes([2 * len(value)]) + value + bytes([0])
    return bytes([2 * len(record)]) + record


def note_partitions(request: Fields) -> None:
    request.string()
    producer, _epoch = request.take("qh")
    for _ in range(request.int32()):
        topic = request.string()
        named.setdefault(producer, set()).update((topic, request.int32()) for _ in range(request.int32()))


def write_markers(mock: socket.socket, request: Fields) -> None:
    request.string()
    producer, epoch, commits = request.take("qh?")
    now = int(time.time() * 1000)
    header = struct.pack(">hiqqqhii", TRANSACTIONAL | CONTROL, 0, now, now, producer, epoch, -1, 1)
    checked = header + marker_record(bool(commits))
    batch = struct.pack(">qiibI", 0, 9 + len(checked), 0, 2, crc32c(checked)) + checked
    for topic, partition in named.pop(producer, set()):
        settings = struct.pack(">hhi", -1, 1, 30_000)
        ask(mock, PRODUCE, 3, settings + only(topic, partition) + struct.pack(">i", len(batch)) + batch)


def list_offset(mock: socket.socket, request: Fields) -> bytes:
    _replica, committed_only, _topics = request.take("ibi")
    topic = request.string()
    _partitions, partition, wanted = request.take("iiq")
    log = Log(mock, topic, partition)
    offset = 0 if wanted == EARLIEST else log.last_stable if committed_only else log.end
    return struct.pack(">i", 0) + only(topic, partition) + struct.pack(">hqq", 0, -1, offset)


def fetch(mock: socket.socket, request: Fields, version: int) -> bytes:
    committed_only = request.take("iiiib" + ("ii" if version >= 7 else "") + "i")[4]
    topic = request.string()
    _partitions, partition, *_epoch, start = request.take("ii" + ("i" if version >= 9 else "") + "q")
    log = Log(mock, topic, partition)
    until = log.last_stable if committed_only else log.end
    due = [batch for batch in log.batches if start < batch.end <= until]
    # Two batches and a piece of the third, so that a transaction spans fetches.
    records = b"".join(batch.whole for batch in due[:2]) + b"".join(batch.whole[:30] for batch in due[2:3])
    end = max((batch.end for batch in due[:3]), default=start)
    aborted = [(producer, first) for producer, first, marker in log.aborted if first < end and start <= marker]
    error = 0
    if version < 10 and any(batch.attributes & 7 == ZSTD for batch in due[:2]):
        error, records = UNSUPPORTED_COMPRESSION, b""
    return b"".join(
        [
            bytes(10 if version >= 7 else 4),
            only(topic, partition),
            struct.pack(">hqq", error, log.end, log.last_stable) + bytes(8 if version >= 5 else 0),
            struct.pack(">i", len(aborted)) + b"".join(struct.pack(">qq", *each) for each in aborted),
            struct.pack(">i", len(records)) + records,
        ]
    )


def versions(mock: socket.socket) -> bytes:
    known = struct.iter_unpack(">hhh", ask(mock, API_VERSIONS, 0, b"")[6:])
    apis = [struct.pack(">hhh", api, *VERSIONS.get(api, own)) for api, *own in known]
    return struct.pack(">hi", 0, len(apis)) + b"".join(apis)


def serve(client: socket.socket, mock_port: int) -> None:
    own_address, mock_address = (HOST.encode() + struct.pack(">i", n) for n in (client.getsockname()[1], mock_port))
    with contextlib.suppress(OSError), client, socket.create_connection((HOST, mock_port)) as mock:
        while True:
            whole = receive(client)
            request = Fields(whole)
            api, version, reply_to = request.take("hhi")
            request.string()
            if api == API_VERSIONS:
                refusal = struct.pack(">hihhh", UNSUPPORTED_VERSION, 1, API_VERSIONS, 0, 0)
                reply = refusal if version else versions(mock)
            elif api == FETCH:
                reply = fetch(mock, request, version)
            elif api == LIST_OFFSETS:
                reply = list_offset(mock, request)
            else:
                if api == ADD_PARTITIONS:
                    note_partitions(request)
                elif api == END_TRANSACTION:
                    write_markers(mock, request)
                send(mock, whole)
                reply = receive(mock)[4:].replace(mock_address, own_address)
            send(client, struct.pack(">i", reply_to) + reply)


def main() -> None:
    folder, mock_port = Path(sys.argv[1]), int(sys.argv[2])
    gate = socket.create_server((HOST, 0))
    exports = f"export MEDAL_TEST_KAFKA_TRANSACTIONS={HOST}:{gate.getsockname()[1]}\n"
    (folder / "transactions.exports").write_text(exports)
    while True:
        threading.Thread(target=serve, args=(gate.accept()[0], mock_port), daemon=True).start()


if __name__ == "__main__":
    main()
