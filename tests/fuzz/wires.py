"""Requests in each protocol, with a secret wherever the protocol has a place for one."""

import struct

SECRET = b"opensesame"


def resp(*words):
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words)


def postgres(kind, body):
    return kind + struct.pack(">I", len(body) + 4) + body


def mysql(body, sequence=0):
    return struct.pack("<I", len(body) | sequence << 24) + body


def fastcgi(body, **parameters):
    pairs = b"".join(bytes([len(name), len(value)]) + name.encode() + value for name, value in parameters.items())
    records = (1, b"\0\1\0\0\0\0\0\0"), (4, pairs), (4, b""), (5, body), (5, b"")
    return b"".join(struct.pack(">BBHHxx", 1, kind, 1, len(content)) + content for kind, content in records)


BIND = postgres(b"B", b"\0\0\0\0\0\1" + struct.pack(">I", len(SECRET)) + SECRET + b"\0\0")

# No level may keep these. Each has its verb.
SECRETS = [
    (b"POST /in HTTP/1.1\r\nAuthorization: %s\r\nCookie: %s\r\n\r\nGET /%s HTTP/1.1\r\n" % ((SECRET,) * 3), "POST"),
    (b"GET http://bob:%s@host/ HTTP/1.1\r\n\r\n" % SECRET, "GET"),
    (b"GET /in?password=%s HTTP/1.1\r\n\r\n" % SECRET, "GET"),
    (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SECRET, "(HTTP/2)"),
    (fastcgi(SECRET, HTTP_COOKIE=SECRET, REQUEST_METHOD=b"POST", REQUEST_URI=b"/in"), "POST"),
    (resp(b"auth", b"bob", SECRET), "AUTH"),
    (resp(b"HELLO", b"3", b"AUTH", b"bob", SECRET), "HELLO"),
    (resp(b"CONFIG", b"SET", b"masterauth", SECRET), "CONFIG"),
    (resp(b"ACL", b"SETUSER", b"bob", b">" + SECRET), "ACL"),
    (resp(b"MIGRATE", b"host", b"1", b"key", b"0", b"1", b"AUTH", SECRET), "MIGRATE"),
    (resp(SECRET), "(RESP)"),
    (b"AUTH %s\r\n" % SECRET, "(unknown protocol)"),
    (b"set auth 0 0 14\r\nbob %s\r\n" % SECRET, "set"),
    (postgres(b"", b"\0\3\0\0user\0%s\0\0" % SECRET), "(login)"),
    (postgres(b"p", SECRET + b"\0"), "(login)"),
    (postgres(b"Q", b"ALTER ROLE bob PASSWORD '%s'\0" % SECRET), "ALTER"),
    (postgres(b"P", b"\0SELECT $1\0\0\0") + BIND, "SELECT"),
    (postgres(b"d", SECRET), "COPY"),
    (mysql(b"\x85\xa6\xff\1\0\0\0\1\x21" + bytes(23) + b"bob\0" + SECRET, 1), "(login)"),
    (mysql(SECRET + b"\0", 3), "(unknown protocol)"),
    (mysql(b"\x11bob\0" + SECRET), "(login)"),
    (mysql(b"\3CREATE USER bob IDENTIFIED BY '%s'" % SECRET), "CREATE"),
    (mysql(b"\x17\1\0\0\0\0\1\0\0\0\0\1\xfe\0\x0a" + SECRET), "EXECUTE"),
]

# Only the level `text` may keep these.
VALUES = [
    (b"GET /find/%s1?q=%s HTTP/1.1\r\n\r\n" % (SECRET, SECRET), "GET"),
    (fastcgi(b"", REQUEST_METHOD=b"GET", REQUEST_URI=b"/find?" + SECRET), "GET"),
    (resp(b"GET", SECRET), "GET"),
    (b"get %s\r\n" % SECRET, "get"),
    (postgres(b"Q", b"SELECT '%s', $$%s$$ /* %s */\0" % ((SECRET,) * 3)), "SELECT"),
    (mysql(b'\3SELECT "%s" # %s' % (SECRET, SECRET)), "SELECT"),
]
