"""A proxy on loopback that lets little through."""

import socket
import threading
import time
from contextlib import suppress


class NarrowLink:
    """Each connection gets `rate` bytes a second from `target`."""

    def __init__(self, target, rate):
        host, port = target.split(":")
        self.target = (host, int(port))
        self.rate = rate
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                far = socket.create_connection(self.target)
                for ends in [(near, far), (far, near)]:
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        with suppress(OSError), source:
            while chunk := source.recv(1 << 18):
                time.sleep(len(chunk) / self.rate)
                sink.sendall(chunk)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
