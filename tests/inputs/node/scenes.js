// Programs that know their own chain of calls: scenes.js SCENE[,SCENE...] [SECONDS of CPU for each].
// A comment "in NAME" marks the line at which a test expects that function.
'use strict';
const fs = require('fs');
const vm = require('vm');
const zlib = require('zlib');
const { Worker, isMainThread, workerData } = require('worker_threads');

const seconds = isMainThread ? Number(process.argv[3] || 0.3) : workerData;
let sink = 0;

function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

function repeat(work, length = seconds) {
  for (const end = cpuSeconds() + length; cpuSeconds() < end;) {
    sink ^= work(); // in repeat
  }
}

function spin(turns) {
  let x = 1;
  for (let i = 0; i < turns; i++) x = (x * 31 + i) & 0xffff; // in spin
  return x;
}

class Shop {
  constructor(turns) {
    this.total = this.serve(turns); // in Shop
  }

  serve(turns) {
    const nested = () => {
      return spin(turns) + 1; // in nested
    };
    return nested() + 1; // in serve
  }
}

const warehouse = { shelves: {} };
warehouse.shelves.restock = function (turns) {
  return new Shop(turns).total; // in restock
};

function chain() {
  let sum = 0;
  for (let i = 0; i < 200; i++) {
    sum += warehouse.shelves.restock(500); // in chain
  }
  return sum;
}

// Calls so short that most samples fall on the way into or out of one.
function tiny(x) { return (x + 1) & 0xffff; }
function small(x) {
  return tiny(x) + 1; // in small
}
function calls() {
  let sum = 0;
  for (let i = 0; i < 100000; i++) {
    sum = small(sum); // in calls
  }
  return sum;
}

function compare(a, b) {
  return spin(3000) && a - b; // in compare
}
function callback() {
  return [5, 3, 8, 1, 9, 2, 7].sort(compare)[0]; // in callback
}

function* produce() {
  yield spin(100000); // in produce
}
function generator() {
  return produce().next().value; // in generator
}

async function handle() {
  await null;
  return spin(100000); // in handle
}

const noise = Buffer.from(Array.from({ length: 20000 }, Math.random).join());
function compress() {
  return zlib.deflateSync(noise).length; // in compress
}

const haystack = 'ab'.repeat(300);
function match() {
  return /(a|b)*c/.test(haystack); // in match
}

function descend(depth) {
  return depth ? descend(depth - 1) + 1 : spin(100000); // in descend
}

function visited() {
  return spin(100000); // in visited
}
function addon() {
  return require(`${process.cwd()}/addon.node`).visit(visited); // in addon
}

function threadWork() {
  return spin(100000); // in threadWork
}

function sleeps() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000 * seconds); // in sleeps
}

function compile(source, filename, lineOffset = 0) {
  return vm.runInThisContext(source, { filename, lineOffset })(spin);
}

// Each round's functions have one shape, but names and lines of their own. They are optimised,
// deoptimised by a number of another kind, and collected, so that their memory is used again.
function churn(end) {
  for (let n = 10; cpuSeconds() < end; n++) {
    const outer = compile(`() => {${'\n'.repeat(n % 50)}
      function inner_${n}(x) { for (let i = 0; i < 40; i++) x = (x * 31 + i) % 4099; return x; }
      return function outer_${n}(x) { for (let i = 0; i < 40; i++) x += inner_${n}(x); return x; }
    }`, `made_${n}.js`);
    for (let i = 0; i < 600; i++) sink ^= outer(i < 500 ? i : i + 0.5);
    global.gc();
  }
}

// Each caller is collected before the next is compiled, and their bytecode takes the same memory.
function twins() {
  require('v8').setFlagsFromString('--no-compilation-cache');
  const numbers = Array.from({ length: 20 }, (_, n) => n + 10);
  const callees = numbers.map((n) => compile(`(spin) => function callee_${n}() { return spin(2e6) + 1; }`, 'callees.js'));
  callees.forEach((callee) => callee());
  for (const n of numbers) {
    global.gc();
    sink ^= compile(`() => function twin_${n}(work) { return work() + 1; }`, 'twin.js')(callees[n - 10]);
  }
}

// It leaves lines of a bundle, of a text with wide characters, and of a part of a file to be counted.
function lines() {
  const body = (name) => `(spin) => function ${name}() {\nreturn spin(100000) + 1; }`;
  repeat(compile(`${'//\n'.repeat(300000)}${body('late')}`, 'bundle.js'));
  repeat(compile(`${'// Ċ ੁ\r\n'.repeat(5000)}${body('函数')}`, 'naïve.js'));
  repeat(compile(body('shifted'), 'page.html', 40));
}

const scenes = {
  chain: () => repeat(chain),
  calls: () => repeat(calls),
  callback: () => repeat(callback),
  generator: () => repeat(generator),
  compress: () => repeat(compress),
  match: () => repeat(match),
  addon: () => repeat(addon),
  deep: () => repeat(function deep() { return descend(100); }),
  too_deep: () => repeat(function tooDeep() { return descend(1000); }),
  churn: () => churn(cpuSeconds() + seconds),
  lines,
  twins,
  sleeps,
  async promises() {
    for (const end = cpuSeconds() + seconds; cpuSeconds() < end;) await handle();
  },
  worker: () => new Promise((done) => new Worker(__filename, { workerData: seconds }).on('exit', done)),
  // Gives the profiler time to read a file that it has not met before.
  settle() {
    for (const end = cpuSeconds() + 0.05; cpuSeconds() < end;) spin(100000);
    // Some builds have zlib in a library of its own, whose table is to be ready too.
    const packed = zlib.deflateSync(noise, { level: 0 });
    for (const end = cpuSeconds() + 0.03; cpuSeconds() < end;) zlib.inflateSync(packed);
    process.title = 'settling';
    if (fs.existsSync('addon.node')) repeat(addon, 0.03);
    scenes.started();
    while (!fs.existsSync('go')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  },
  until_go() {
    fs.writeFileSync('warm', '');
    while (!fs.existsSync('go')) repeat(chain, 0.02);
    repeat(chain, 0.2);
  },
  started: () => fs.writeFileSync('started', ''),
  titled: () => { process.title = 'measured'; },
  untitled: () => { process.title = 'node'; },
};

async function main() {
  for (const name of process.argv[2].split(',')) await scenes[name]();
}

if (isMainThread) main();
else repeat(threadWork);
