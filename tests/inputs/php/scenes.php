<?php
// PHP programs with known call chains: `scenes.php NAME[,NAME] [SECONDS]` plays them.
// The tests look lines up by the comments that end them.

namespace App;

function cpu_seconds() {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6;
}

function spin($seconds = SECONDS) {
    for ($end = cpu_seconds() + $seconds; cpu_seconds() < $end;) {
        for ($i = $sum = 0; $i < 50000; $i++) $sum ^= $i; // in spin
    }
}

class Shop {
    function __construct() {
        $this->serve(); // in __construct
    }

    function serve() {
        self::count(); // in serve
    }

    static function count() {
        spin(); // in count
    }
}

function chain() {
    new Shop(); // in chain
}

function compare($left, $right) {
    spin(); // in compare
    return 0;
}

function callback() {
    $pair = [1, 2];
    usort($pair, 'App\compare'); // in callback
}

function produce() {
    yield spin(); // in produce
}

function generators() {
    foreach (produce() as $ignored); // in generators
}

function in_fiber() {
    \Fiber::suspend();
    spin(); // in in_fiber
}

function fibers() {
    $fiber = new \Fiber('App\in_fiber');
    $fiber->start();
    $fiber->resume(); // in fibers
}

// Each file's code is freed before the next is compiled, into the same memory.
function reuse() {
    for ($number = 10; $number < 30; $number++) {
        file_put_contents("made_$number.php", "<?php App\\caller_$number();");
        eval("namespace App; function caller_$number() { spin(SECONDS / 10); }");
        require getcwd() . "/made_$number.php";
    }
}

// The same for closures, which differ only in their files.
function closures() {
    for ($number = 10; $number < 30; $number++) {
        file_put_contents("closure_$number.php", "<?php return function () { App\\callee_$number(); };");
        eval("namespace App; function callee_$number() { spin(SECONDS / 10); }");
    }
    for ($number = 10; $number < 30; $number++) {
        (require getcwd() . "/closure_$number.php")();
    }
}

function descend($depth) {
    $depth ? descend($depth - 1) : spin();
}

function deep() {
    descend(30);
}

// For benchmarks: 30 different functions, since a repeated one costs less to walk.
function varied() {
    $source = 'namespace App; function level_30() { while (true) spin(); }';
    for ($level = 0; $level < 30; $level++) {
        $source .= "function level_$level() { level_" . ($level + 1) . '(); }';
    }
    eval($source);
    level_0();
}

function hangs() {
    touch('started');
    sleep(1000); // in hangs
}

define('SECONDS', (float)($argv[2] ?? 0.2));
spin(0.02);
usleep((int)(1e6 * getenv('SETTLE')));
foreach (explode(',', $argv[1] ?? $_GET['scene']) as $name) {
    ("App\\$name")(); // in main
}
