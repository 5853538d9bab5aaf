// Spends half a second of CPU time in hotLeaf, under middleCaller and outerCaller.
function hotLeaf(sum) {
  for (let i = 0; i < 300000; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function middleCaller() {
  return hotLeaf(1) + 1;
}

function outerCaller() {
  const start = process.cpuUsage();
  let total = 0;
  while (process.cpuUsage(start).user < 500000) total += middleCaller();
  return total;
}

outerCaller();
