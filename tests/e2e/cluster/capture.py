"""Prints every packet of an interface, end to end, until standard input closes: capture.py NAME"""

import select
import socket
import sys

ALL_PROTOCOLS = 3
RECEIVE_BUFFER_FORCE = 33

if __name__ == "__main__":
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS)) as link:
        link.setsockopt(socket.SOL_SOCKET, RECEIVE_BUFFER_FORCE, 64 << 20)
        link.bind((sys.argv[1], 0))
        print("listening", file=sys.stderr, flush=True)
        while link in select.select([link, sys.stdin], [], [])[0]:
            sys.stdout.buffer.write(link.recv(1 << 17))
