"""Hosts in network namespaces of their own, on one bridge, with links that can be cut."""

import secrets
import shutil
import subprocess

import pytest


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


class Network:
    """Host 0 is the coordinator's. Nothing leads out of it."""

    def __init__(self, hosts):
        self.stem = f"muster-{secrets.token_hex(4)}"
        self.made = []
        bridge = f"{self.stem}-bridge"
        try:
            self.make(bridge)
        except (OSError, subprocess.CalledProcessError):
            lacks = "the right to make network namespaces" if shutil.which("ip") else "iproute2"
            pytest.skip(f"NO PARTITION TESTS: they need {lacks}")
        ip("-n", bridge, "link", "add", "bridge0", "up", "type", "bridge")
        for host in range(hosts):
            name, port = self.make(f"{self.stem}-{host}"), f"port{host}"
            ip("-n", bridge, "link", "add", port, "type", "veth", "peer", "eth0", "netns", name)
            ip("-n", bridge, "link", "set", port, "master", "bridge0", "up")
            ip("-n", name, "address", "add", f"{self.address(host)}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                ip("-n", name, "link", "set", device, "up")

    def make(self, name):
        ip("netns", "add", name)
        self.made.append(name)
        return name

    @staticmethod
    def address(host):
        return f"10.77.0.{host + 1}"

    def on(self, host):
        """The start of a command line."""
        return ["ip", "netns", "exec", f"{self.stem}-{host}"]

    def limit(self, host, rate):
        """Holds what the host sends to a rate, such as "1gbit"."""
        bucket = ["tbf", "rate", rate, "burst", "64kb", "latency", "50ms"]
        subprocess.run(
            [*self.on(host), "tc", "qdisc", "add", "dev", "eth0", "root", *bucket], check=True
        )

    def cut(self, one, other):
        """Packets between them go to a hardware address that nobody has, so no error comes back."""
        self.on_both(one, other, "replace", "lladdr", "02:00:00:00:00:ff", "nud", "permanent")

    def heal(self, one, other):
        self.on_both(one, other, "delete")

    def on_both(self, one, other, verb, *rest):
        for here, there in [(one, other), (other, one)]:
            where = ["-n", f"{self.stem}-{here}"]
            ip(*where, "neighbour", verb, self.address(there), "dev", "eth0", *rest)

    def close(self):
        for name in self.made:
            ip("netns", "delete", name)
