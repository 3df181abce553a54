"""A worklist engine's MLLP port, written without the library that the node uses."""

import socketserver
import threading
from contextlib import contextmanager, suppress


def ack(code, more=""):
    def answer(message):
        control_id = message.split(b"|")[9].decode()
        return f"MSH|^~\\&|RIS||||20260101||ACK|1|P|2.5.1\rMSA|{code}|{control_id}{more}\r".encode()

    return answer


@contextmanager
def worklist_engine(*answers, tls=None):
    """The last answer is given from then on. One that returns None hangs up."""
    waiting = list(answers or [ack("AA")])

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                connection = (
                    tls.wrap_socket(self.request, server_side=True) if tls else self.request
                )
                block = b""
                while not block.endswith(b"\x1c\r"):
                    if not (more := connection.recv(65536)):
                        return
                    block += more
                server.messages.append(message := block[1:-2])
                if answer := (waiting.pop(0) if len(waiting) > 1 else waiting[0])(message):
                    connection.sendall(b"\x0b" + answer[:20])
                    connection.sendall(answer[20:] + b"\x1c\r")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.port = [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def engine(port, **settings):
    return {
        "name": "ris",
        "kind": "hl7",
        "host": "127.0.0.1",
        "port": port,
        "allow_uncalibrated": True,
        **settings,
    }
