// Spends its time in a WebAssembly function, which V8 names only in its perf map.
const name = [7, ...Buffer.from('hotLeaf')];
const section = (id, ...bytes) => [id, bytes.length, ...bytes];
// loop; local.get 0; i32.const 1; i32.sub; local.tee 0; br_if 0; end; end
const body = [0, 0x03, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b, 0x0b];
const { hotLeaf } = new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.of(
  0, 0x61, 0x73, 0x6d, 1, 0, 0, 0,
  ...section(1, 1, 0x60, 1, 0x7f, 0),
  ...section(3, 1, 0),
  ...section(7, 1, ...name, 0, 0),
  ...section(10, 1, body.length, ...body),
  ...section(0, 4, ...Buffer.from('name'), ...section(1, 1, 0, ...name)),
))).exports;

function callsWasm() {
  hotLeaf(5000000);
}

while (process.cpuUsage().user < 700000) callsWasm();
