"""chdb.py LIBRARY OPTION...: runs a current ClickHouse engine as a server, until it is killed.

Debian 12's server is from 2018 and Debian 13 has none. ClickHouse's own library libchdb.so is the
whole engine, with the real HTTP and TCP handlers, which listen for as long as a query runs.
"""

import ctypes
import sys

QUERY = """SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;
SELECT sum(sleepEachRow(1)) FROM system.numbers SETTINGS max_block_size = 1, max_threads = 1"""

library = ctypes.CDLL(sys.argv[1])
library.chdb_query_cmdline.restype = ctypes.c_void_p
library.chdb_result_error.restype = ctypes.c_char_p
words = [word.encode() for word in ("clickhouse", *sys.argv[2:], f"--query={QUERY}")]
result = library.chdb_query_cmdline(len(words), (ctypes.c_char_p * len(words))(*words))
sys.exit(library.chdb_result_error(ctypes.c_void_p(result)))
