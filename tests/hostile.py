"""Files and connections that try a server's limits, for the tests and the drill."""

import io
import socket
import zipfile

import openpyxl


def workbook(patient, part="xl/styles.xml", before=b"</cellXfs>", filler=b""):
    """A one-patient workbook, with ``filler`` put into one of its parts."""
    book, plain, packed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(list(patient))
    book.active.append(list(patient.values()))
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as new:
        assert before in old.read(part)
        for name in old.namelist():
            content = old.read(name)
            new.writestr(
                name, content.replace(before, filler + before) if name == part else content
            )
    return packed.getvalue()


def many_styles(patient):
    return workbook(patient, filler=b"<xf/>" * 3_000_000)


def endless_row(patient):
    """No check stops it, since openpyxl gives no cell of a row before it has built them all."""
    return workbook(patient, "xl/worksheets/sheet1.xml", b"</row></sheetData>", b"<c/>" * 4_000_000)


def begin(port, path, length, start=b"", headers=""):
    """Open a request on loopback, and send only the start of its body."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + start)
    return connection
