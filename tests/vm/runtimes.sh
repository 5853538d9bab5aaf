# shellcheck shell=bash
# guests: x86-6.1+clang=oldest x86-7+clang=newest arm64-6.12+clang=newest native+clang=19
# packages: python3

test_a_real_python_shows_its_frames_running_and_blocked() {
    cat >guest.py <<'END'
import os, time
def inner(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(999))
def outer(): inner(1)
def hang(): open("hung", "w").close(); time.sleep(1000)
while not os.path.exists("go"): inner(0.1)
outer()
hang()
END
    /usr/bin/python3 guest.py &
    python=$!
    ktally record --off-cpu --value cpu-clock -p $python -o running.folded &
    recorder=$!
    # The stage is loaded once the interpreter's file has been sampled and read.
    eventually sh -c "[ \$(grep -ls '^prog_type:.7\$' /proc/$recorder/fdinfo/* | wc -l) -ge 3 ]"
    touch go
    eventually test -e hung
    kill -TERM $recorder
    wait $recorder
    holds "$(awk '/;outer / { all += $NF }
        /^python3;_start;.*;<module> [^;]*guest.py:8.;outer [^;]*guest.py:5.;inner / { good += $NF }
        END { print good / all }' running.folded) >= 0.97"

    ktally record --off-cpu --value off-cpu -p $python -d 200ms -o blocked.folded
    kill $python
    grep '^python3;_start;.*;<module> [^;]*guest.py:9.;hang [^;]*guest.py:6.;.*nanosleep' blocked.folded
}
