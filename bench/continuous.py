"""Measures `medal run --continuous` under a steady stream of Kafka messages. Linux only.

    eval "$(.ci/servers start)"
    /usr/bin/python3 bench/continuous.py target/release/medal [--batches 1000]

Orders flow through silver to a fact and an aggregate, beside a dimension that has another source. It exits 1 if that
dimension or its source is ever evaluated, or if gold differs from what was sent.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from confluent_kafka import Producer  # type: ignore[import-not-found, import-untyped, unused-ignore]

PROJECT = {
    "medal.toml": 'name = "stream"',
    "landing/item_2026-01-01.csv": "id,name\n1,bolt\n2,nut\n",
    "sources/item.toml": """
        source = { files = "landing/item_{yyyy-MM-dd}.csv", load = "full" }
        bronze.columns = { id = "int not null", name = "string" }
        silver.key = ["id"]
    """,
    "sources/orders.toml": """
        source = { brokers = "${env:MEDAL_TEST_KAFKA}", topic = "TOPIC", format = "json", load = "changes" }
        bronze.columns = { id = "bigint not null", shop = "int not null", cents = "bigint not null" }
        silver.key = ["id"]
    """,
    "gold/dimItem.toml": """
        kind = "dimension"
        schema = { Id = "int not null", Name = "string" }
        mapping.sql = "select id, name from silver.item where sys_isactive"
        write.key = ["Id"]
    """,
    "gold/factOrders.toml": """
        kind = "fact"
        schema = { Id = "bigint not null", Shop = "int not null", Cents = "bigint not null" }
        mapping.sql = "select id, shop, cents from silver.orders where sys_isactive and not sys_isdeleted"
        write.key = ["Id"]
    """,
    "gold/factShops.toml": """
        kind = "aggregate"
        schema = { Shop = "int not null", Orders = "bigint not null", Cents = "bigint" }
        mapping.sql = "select shop, count(*) as orders, sum(cents) as cents from gold.factOrders group by shop"
        write.key = ["Shop"]
    """,
}
UNRELATED = {"bronze.item", "silver.item", "gold.dimItem"}


class Stream(threading.Thread):
    """Sends orders to one partition, so that they are read in the order of `sent`. Every fifth changes a recent one."""

    def __init__(self, topic: str, rate: int) -> None:
        super().__init__(daemon=True)
        # The mock gives one produced batch to a fetch, and searches all that it holds for it. So batches are kept few.
        self.producer = Producer({"bootstrap.servers": os.environ["MEDAL_TEST_KAFKA"], "linger.ms": 250})
        self.topic, self.rate, self.done = topic, rate, threading.Event()
        self.sent: list[float] = []
        self.cents: dict[int, int] = {}

    def send(self) -> None:
        number = len(self.sent)
        order = number if number % 5 else max(number - 501, 0)
        self.cents[order] = number % 9973
        self.sent.append(time.monotonic())
        message = {"id": order, "shop": order % 50, "cents": self.cents[order]}
        self.producer.produce(self.topic, json.dumps(message), partition=0)
        # Until its delivery report is taken, a message counts against the producer's queue.
        self.producer.poll(0)

    def run(self) -> None:
        start = time.monotonic()
        while not self.done.wait(start + len(self.sent) / self.rate - time.monotonic()):
            self.send()
        self.producer.flush()


@dataclass
class Batch:
    run: int
    # From the last step to publication. The time before that is in medal.runs.
    commit_seconds: float
    # From the sending of the batch's oldest message to publication.
    latency: float
    cpu_seconds: float
    megabytes: float
    open_files: int
    tables: set[str]


def usage(pid: int) -> tuple[float, float, int]:
    """A process's CPU seconds so far, its resident megabytes and its open files."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu_seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return cpu_seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6, len(os.listdir(f"/proc/{pid}/fd"))


def follow(medal: list[str], interval: int, stream: Stream, count: int) -> list[Batch]:
    command = [*medal, "run", "--continuous", f"--interval={interval}s", "--log-format=json"]
    batches: list[Batch] = []
    read, last_step, cpu_before = len(stream.sent), 0.0, 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            stream.start()
            for line in process.stdout or []:
                now, event = time.monotonic(), json.loads(line) if line.startswith("{") else sys.exit(line)
                if event["event"] == "step":
                    last_step = now if event["status"] == "done" else sys.exit(line)
                    continue
                messages = sum(step["read"] for step in event["steps"] if step["table"] == "bronze.orders")
                if messages:
                    cpu, megabytes, files = usage(process.pid)
                    tables, latency = {step["table"] for step in event["steps"]}, now - stream.sent[read]
                    batches.append(
                        Batch(event["run"], now - last_step, latency, cpu - cpu_before, megabytes, files, tables)
                    )
                    read, cpu_before = read + messages, cpu
                if len(batches) == count:
                    return batches
        finally:
            stream.done.set()
            process.terminate()
            process.communicate()
    sys.exit(f"medal ended by itself, with the code {process.returncode}")


def query(medal: list[str], sql: str) -> list[dict[str, Any]]:
    return [json.loads(row) for row in subprocess.check_output([*medal, "query", "--format=json", sql]).splitlines()]


def report(batches: list[Batch], staging: dict[int, float]) -> None:
    print("| batches | time, median | time, most | CPU, mean | latency, most | memory, most | open files, most |")
    print("|---|---|---|---|---|---|---|")
    size = max(len(batches) // 10, 1)
    for start in range(0, len(batches), size):
        part = batches[start : start + size]
        times = [staging[batch.run] + batch.commit_seconds for batch in part]
        print(
            f"| {start + 1} to {start + len(part)} | {statistics.median(times):.2f} s | {max(times):.2f} s "
            f"| {statistics.mean(batch.cpu_seconds for batch in part):.2f} s "
            f"| {max(batch.latency for batch in part):.2f} s | {max(batch.megabytes for batch in part):.0f} MB "
            f"| {max(batch.open_files for batch in part)} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("medal", type=Path, help="the binary")
    parser.add_argument("--batches", type=int, default=1000)
    parser.add_argument("--interval", type=int, default=1, help="in seconds")
    parser.add_argument("--rate", type=int, default=100, help="messages a second")
    parser.add_argument("--keep", type=Path, help="make the project in this new folder, and leave it there")
    args = parser.parse_args()
    if "MEDAL_TEST_KAFKA" not in os.environ:
        parser.error('there is no broker: run eval "$(.ci/servers start)"')

    with tempfile.TemporaryDirectory() as scratch:
        folder, stream = args.keep or Path(scratch), Stream(f"orders-{uuid.uuid4().hex}", args.rate)
        for name, text in PROJECT.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text.replace("TOPIC", stream.topic))
        medal = [str(args.medal.resolve()), "-C", str(folder)]
        stream.send()
        stream.producer.flush()
        subprocess.run([*medal, "apply"], check=True, stdout=subprocess.DEVNULL)

        batches = follow(medal, args.interval, stream, args.batches)
        stream.join()
        subprocess.run([*medal, "run"], check=True, stdout=subprocess.DEVNULL)
        runs = query(medal, "select run, seconds from medal.runs where table_name is null")
        report(batches, {row["run"]: row["seconds"] for row in runs})

        sent = {"orders": len(stream.cents), "cents": sum(stream.cents.values())}
        (gold,) = query(medal, "select sum(orders) as orders, sum(cents) as cents from gold.factShops")
        evaluated = sum(bool(batch.tables & UNRELATED) for batch in batches)
        print(f"\n{len(stream.sent)} messages. Sent: {sent}. In gold: {gold}.")
        print(f"Batches that evaluated an unrelated table: {evaluated}.")
        sys.exit(gold != sent or evaluated > 0)


if __name__ == "__main__":
    main()
