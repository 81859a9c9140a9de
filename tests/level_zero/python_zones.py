"""Runs the client, which is built as a library, inside a zone."""

import ctypes
import sys

import warpglass

client = ctypes.CDLL(sys.argv[1])
with warpglass.zone("all"):
    client.main(2, (ctypes.c_char_p * 2)(b"client", b"host_reset"))
