"""Real PostgreSQL, MySQL and Temporal servers, on loopback and in scratch folders.

`python -m tests.slow.servers_kit postgres|mysql|temporal` runs one until SIGTERM or Ctrl-C.
"""

import argparse
import contextlib
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

HOST = "127.0.0.1"
PATIENCE = 120  # Seconds, only so that a hang fails.


def steady_port():
    """A free port below those that the kernel hands out, so it stays free during a restart."""
    while True:
        port = 20000 + secrets.randbelow(12000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            return port


class Server:
    """Entering starts it on new data; leaving ends it and deletes the data."""

    install = "Run `make .cache/servers/.ready`, which installs conda-forge's {}."
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port = steady_port()
        self.process = None
        self.account = {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"ergo-{type(self).__name__.lower()}-"))
        self.log = self.folder / "server.log"
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        try:
            self._discard()
        finally:
            shutil.rmtree(self.folder)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        """Returns once it answers, on the same port and data each time."""
        assert not self.running, "It is already running."
        self._spawn(self._command())
        deadline = time.monotonic() + PATIENCE
        while not self._answers():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise self._failure("did not start")
            time.sleep(0.05)

    def stop(self):
        """Shuts it down cleanly."""
        if self.running:
            self.process.send_signal(self.stop_signal)
            try:
                self.process.wait(PATIENCE)
            finally:
                self.kill()

    def kill(self):
        """Ends it as a crash would."""
        if self.running:
            self.process.kill()
            self.process.wait()

    def program(self, name):
        """The path of one of its programs, such as `pg_dump` or `mysqldump`."""
        debian = sorted(
            Path("/usr/lib/postgresql").glob("*/bin"), key=lambda bin: -float(bin.parent.name)
        )
        cache = Path(__file__).resolve().parents[2] / ".cache/servers/bin"
        found = shutil.which(
            name, path=os.pathsep.join(map(str, [*os.get_exec_path(), cache, *debian]))
        )
        if not found:
            raise RuntimeError(f"`{name}` is not installed. {self.install}")
        return found

    def _prepare(self):
        pass

    def _discard(self):
        self.kill()

    def _options(self):
        environment = {"PATH": os.defpath, "HOME": str(self.folder), "LANG": "C.UTF-8"}
        return {"cwd": self.folder, "env": environment, "stdin": subprocess.DEVNULL}

    def _spawn(self, command):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options(),
                **self.account,
            )

    def _initialize(self, *command):
        self._spawn(command)
        if self.process.wait(PATIENCE):
            raise self._failure("could not create its data")

    def _succeeds(self, *command):
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE, **self._options())
        return done.returncode == 0

    def _failure(self, what):
        log = self.log.read_text(errors="replace")[-4000:]
        return RuntimeError(f"{type(self).__name__} {what}:\n{log}")


class Database(Server):
    def new_database(self):
        """The URL of a new, empty database."""
        name = f"ergo_{secrets.token_hex(6)}"
        with self._connect() as connection:
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return f"{self.login}@{HOST}:{self.port}/{name}"


class Postgres(Database):
    install = "Run `apt-get install postgresql`."
    login = "postgresql://ergo"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    def kill(self):
        if not self.running:
            return
        # Each child leads its own process group. A stopped parent neither adds nor reaps one.
        pid = self.process.pid
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for child in children:
            os.kill(int(child), signal.SIGKILL)
        # It refuses to start again while any of them holds the shared memory.
        for child in children:
            while Path(f"/proc/{child}/stat").read_text().rpartition(") ")[2][0] != "Z":
                time.sleep(0.01)
        super().kill()

    def _prepare(self):
        if os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = "-D data --username=ergo --auth=trust --encoding=UTF8 --no-sync"
        self._initialize(self.program("initdb"), *options.split())

    def _command(self):
        return [
            self.program("postgres"),
            *("-D", "data", "-h", HOST, "-p", str(self.port)),
            "--unix-socket-directories=",
            "--dynamic-shared-memory-type=mmap",  # A crash leaves nothing in /dev/shm.
        ]

    def _discard(self):
        self.stop()  # Only a clean end frees its System V memory.

    def _connect(self):
        import psycopg

        url = f"{self.login}@{HOST}:{self.port}/postgres"
        return psycopg.connect(url, autocommit=True, connect_timeout=10)

    def _answers(self):
        import psycopg

        with contextlib.suppress(psycopg.OperationalError), self._connect():
            return True
        return False


class MySQL(Database):
    install = Server.install.format("mysql-server and mysql-client")

    def __init__(self):
        super().__init__()
        self.password = secrets.token_hex(12)
        self.login = f"mysql://ergo:{self.password}"

    def _prepare(self):
        setup = self.folder / "setup.sql"
        setup.write_text(
            f"CREATE USER ergo@'{HOST}' IDENTIFIED BY '{self.password}';\n"
            f"GRANT ALL ON *.* TO ergo@'{HOST}';\n"
        )
        # Only these first writes skip their flushes.
        hurry = ["--innodb-flush-method=nosync", "--innodb-doublewrite=OFF"]
        self._initialize(*self._command(), "--initialize-insecure", f"--init-file={setup}", *hurry)

    def _command(self):
        return [
            self.program("mysqld"),
            "--no-defaults",
            *(["--user=root"] if os.geteuid() == 0 else []),
            f"--datadir={self.folder / 'data'}",
            f"--bind-address={HOST}",
            f"--port={self.port}",
            "--socket=mysql.sock",
            "--skip-name-resolve",  # Also keeps root, who has no password, off the port.
            "--loose-mysqlx=OFF",
            "--performance-schema=OFF",
        ]

    def _connect(self):
        import pymysql

        return pymysql.connect(
            host=HOST, port=self.port, user="ergo", password=self.password, read_timeout=PATIENCE
        )

    def _answers(self):
        import pymysql

        with contextlib.suppress(pymysql.OperationalError), self._connect():
            return True
        return False


class Temporal(Server):
    install = Server.install.format("temporalio-cli")

    @property
    def address(self):
        return f"{HOST}:{self.port}"

    def _command(self):
        return [
            self.program("temporal"),
            *("server", "start-dev", "--headless", "--ip", HOST, "--port", str(self.port)),
            *("--db-filename", str(self.folder / "temporal.db")),
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
        ]

    def _answers(self):
        with socket.socket() as probe:
            if probe.connect_ex((HOST, self.port)):
                return False
        listing = ("workflow", "list", "--address", self.address, "--command-timeout", "10s")
        return self._succeeds(self.program("temporal"), *listing)


def main():
    kinds = {"postgres": Postgres, "mysql": MySQL, "temporal": Temporal}
    parser = argparse.ArgumentParser(description="Run a scratch server until SIGTERM or Ctrl-C.")
    parser.add_argument("kind", choices=kinds)
    kind = kinds[parser.parse_args().kind]
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), kind() as server:
        print(server.address if kind is Temporal else server.new_database(), flush=True)
        server.process.wait()
        raise server._failure("ended")


if __name__ == "__main__":
    main()
