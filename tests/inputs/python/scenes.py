"""Python programs with known call chains. `scenes.py NAME [SECONDS]` plays one.

The tests look lines up by the comments that end them.
"""

import os
import sys
import time

SECONDS = float(sys.argv[2]) if len(sys.argv) > 2 else 0.1


def spin(seconds=SECONDS):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(20000): pass  # in spin


class Shop:
    def __init__(self):
        self.serve()  # in __init__

    def serve(self):
        def nested():
            spin()  # in nested

        nested()  # in serve


def chain():
    Shop()  # in chain


def compress():
    import zlib

    data = os.urandom(200000).hex().encode()
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        zlib.compress(data)


def callback():
    import ctypes

    def compare(left, right):
        spin()
        return 0

    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, signature(compare))


def generators():
    def produce():
        yield spin()

    def relay():
        yield from produce()

    list(relay())


def coroutines():
    import asyncio

    async def handle():
        await asyncio.sleep(0)
        spin()

    async def accept():
        await handle()

    asyncio.run(accept())


def threads():
    import threading

    def first():
        spin()

    def second():
        spin()

    done = threading.Event()
    workers = [threading.Thread(target=work) for work in (first, second)]
    for thread in workers + [threading.Thread(target=done.wait) for _ in range(20)]:
        thread.start()
    for thread in workers:
        thread.join()
    done.set()


def forks():
    if not os.fork():
        exec(compile("def born_in_child(): spin()", "child.py", "exec"), globals())
        globals()["born_in_child"]()
        os._exit(0)
    os.wait()


def alphabets():
    source = "def café(): 函数()\ndef 函数(): 𠮷()\ndef 𠮷(): spin()\ncafé()"
    exec(compile(source, "naïve.py", "exec"), {"spin": spin})


def reuse():
    """Each function is freed before the next is made, and most take the same address."""
    addresses = set()
    for number in range(10, 30):
        scope = {"spin": spin}
        exec(compile(f"def made_{number}(): spin({SECONDS / 10})", f"{number}.py", "exec"), scope)
        addresses.add(id(scope[f"made_{number}"].__code__))
        scope.pop(f"made_{number}")()
    # A free-threaded build leaves code objects to the collector.
    assert len(addresses) < 18 or "t" in sys.abiflags, "no address was reused"


def twins():
    """Each function has the name, the size and often the memory of the one before."""
    for file, blank_lines in [(file, lines) for lines in (0, 1, 2, 3) for file in "ab"] + [("b", 4), ("b", 5)]:
        scope = {"spin": spin}
        exec(compile(f"def told_{file}{blank_lines}(work): work()", "told.py", "exec"), scope)
        told = scope[f"told_{file}{blank_lines}"]
        exec(compile("def twin():" + "\n" * (1 + blank_lines) + f" spin({SECONDS / 6})", f"{file}.py", "exec"), scope)
        told(scope.pop("twin"))


def descend(depth):
    return descend(depth - 1) if depth else spin()


def deep():
    descend(100)


def too_deep():
    descend(600)


def nested_interpreters():
    """A second interpreter runs on this thread, called by the first."""
    source = f"import time\ndef inner_work():\n end = time.thread_time() + {SECONDS * 2}\n" \
        " while time.thread_time() < end: sum(range(9999))\ninner_work()"
    try:
        import _interpreters as interpreters
    except ImportError:
        import _xxsubinterpreters as interpreters
    interpreters.run_string(interpreters.create(), source)  # in nested_interpreters


def assembly():
    """Calls code that no rule can unwind, and stays there."""
    import ctypes

    open("started", "w").close()
    ctypes.CDLL("./lost.so").lost()  # in assembly


def forever():
    open("started", "w").close()
    while True:
        chain()


def hangs():
    import threading

    def worker():
        lock.acquire()  # in worker

    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=worker, daemon=True).start()
    open("started", "w").close()
    time.sleep(1000)  # in hangs


def sleeps():
    time.sleep(0.2)  # in sleeps


# The tests give the profiler's BPF stage a moment to load, however busy the machine is.
spin(0.03)
time.sleep(float(os.environ.get("SETTLE", 0)))
for name in sys.argv[1].split(","):
    globals()[name]()  # in module
