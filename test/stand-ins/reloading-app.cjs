// An app that reads /config/value when it starts, on POST /reload, on SIGHUP, and, with WATCH set, whenever it changes.
// It rejects the value "bad", exits when it starts on "crash" and 15 s after it starts on "late", and is never ready
// with "unready". GET / tells what it holds, and GET /file what the file does. With "errors" it stays ready, and fails
// each GET /order, which it counts in /metrics.
const { readFileSync, watch } = process.getBuiltinModule('node:fs');
const { createServer } = process.getBuiltinModule('node:http');

const read = () => readFileSync('/config/value', 'utf8');
const state = { value: read(), calls: 0 };
if (state.value === 'crash') process.exit(3);
if (state.value === 'late') setTimeout(() => process.exit(4), 15_000);

function reload() {
  state.calls++;
  if (read() === 'bad') return false;
  state.value = read();
  return true;
}

process.on('SIGHUP', reload);
process.on('SIGTERM', () => process.exit());
if (process.env.WATCH) watch('/config', () => (state.value = read()));

let failedOrders = 0;

createServer((request, response) => {
  if (request.url === '/metrics') return void response.end(`failed_orders_total ${failedOrders}\n`);
  if (request.url === '/order') {
    if (state.value === 'errors') failedOrders++;
    return void response.writeHead(state.value === 'errors' ? 500 : 200).end();
  }
  if (request.url === '/exit') process.exit(5);
  if (request.url === '/file') return void response.end(read());
  const fine = request.method === 'POST' ? reload() : state.value !== 'unready';
  response.writeHead(fine ? 200 : 500).end(JSON.stringify(state));
}).listen(8080);
