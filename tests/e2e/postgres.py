"""A real PostgreSQL server on a free loopback port, with a password."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness import TIMEOUT, wait_for

PASSWORD = "horse-battery-7"
NOBODY = 65534


def as_another_user():
    """The start of a command that PostgreSQL, which refuses root, will run under."""
    if os.geteuid() != 0:
        return []
    switch = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    if subprocess.run([*switch, "initdb", "--version"], capture_output=True).returncode == 0:
        return switch
    return ["unshare", "--user"]  # The programs are in a folder that only root can enter.


class Postgres:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="muster-postgres-"))
        (self.folder / "password").write_text(PASSWORD)
        user = as_another_user()
        if "setpriv" in user:
            os.chown(self.folder, NOBODY, NOBODY)
        options = ["-U", "muster", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N"]
        subprocess.run(
            [*user, "initdb", "-D", "data", "--no-locale", *options],
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"postgresql://muster:{PASSWORD}@127.0.0.1:{port}/postgres"
        # Settings under which a careless client would read other dates and numbers.
        settings = ["-c", "DateStyle=SQL,DMY", "-c", "extra_float_digits=-3"]
        self.process = subprocess.Popen(
            [
                *user,
                "postgres",
                "-D",
                "data",
                "-h",
                "127.0.0.1",
                "-p",
                str(port),
                "-k",
                "",
                "-F",
                *settings,
            ],
            cwd=self.folder,
            stderr=subprocess.DEVNULL,
        )
        ready = ["pg_isready", "-q", "-d", self.url]
        wait_for(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL to start")

    def sql(self, statements, stdin=""):
        arguments = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url, "-c", statements]
        return subprocess.run(
            arguments, input=stdin, stdout=subprocess.PIPE, text=True, check=True, timeout=TIMEOUT
        ).stdout.strip()

    def close(self):
        self.process.terminate()
        self.process.wait(TIMEOUT)
        shutil.rmtree(self.folder)
