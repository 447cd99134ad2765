"""The console, beside a test."""

import socket
import threading
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress

from router_bls.launcher.settings import Ports
from tests.support import servers


def status_of(url, data=None, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers)) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def at(server):
    return "--url", server.url, "--metrics", server.metrics_url, "--routes", server.routes


@contextmanager
def console(*options):
    port = Ports.free().http
    with servers.beside("console", "--port", port, *options) as process:
        url = f"http://127.0.0.1:{port}/"
        servers.wait_for(lambda: process.poll() is not None or status_of(url), 120)
        assert process.poll() is None, process.stderr.read()
        yield url


@contextmanager
def relayed(port, to):
    """Within the block, the server at port `to` is at `port` too. So a shared one can come back."""

    def copy(source, sink):
        with suppress(OSError), sink:
            while data := source.recv(65536):
                sink.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", to))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
