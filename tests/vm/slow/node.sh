# shellcheck shell=bash
# guests: arm64-6.12+memory=1024
# timeout: 900
# packages: nodejs

has_stage() {
    [ "$(grep -ls '^prog_type:.7$' "/proc/$1"/fdinfo/* | wc -l)" -ge 3 ]
}

# Emulated, the unwind table of Node takes longer than ktally waits for it, so native callers and
# blocked threads are not checked here.
test_debians_node_shows_its_frames() {
    cat >guest.js <<'END'
const fs = require('fs');
function inner() { let x = 1; for (let i = 0; i < 300; i++) x = (x * 31 + i) & 0xffff; return x; }
function middle() { return inner() + 1; }
function outer() { let x = 0; for (let i = 0; i < 300; i++) x += middle(); return x; }
function measured() { for (const end = process.cpuUsage().user + 2e6; process.cpuUsage().user < end;) outer(); }
function hang() { fs.writeFileSync('hung', ''); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); }
fs.writeFileSync('warm', '');
while (!fs.existsSync('go')) inner();
measured();
hang();
END
    node guest.js &
    node=$!
    patiently test -e warm
    ktally record --off-cpu --value cpu-clock -p $node -o running.folded &
    recorder=$!
    # The stage is loaded once V8's file has been sampled and read.
    patiently has_stage $recorder
    touch go
    patiently test -e hung
    kill -TERM $recorder
    wait $recorder
    holds "$(awk '/;inner .*guest.js/ && /;measured / { all += $NF }
        /;measured [^;]*js:5.;outer [^;]*js:4.;middle [^;]*js:3.;inner [^;]*js:2./ { good += $NF }
        END { print good / all }' running.folded) >= 0.97"
    kill $node
}
