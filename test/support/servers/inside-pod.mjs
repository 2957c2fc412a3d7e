// Keeps a network namespace alive and runs the relays given in argv as JSON `[from, to]` pairs. Exits when stdin closes.
import { startRelay } from './relay.mjs';

for (const [from, to] of JSON.parse(process.argv[2])) await startRelay(from, to);
console.log('ready');
process.stdin.resume().on('end', () => process.exit());
