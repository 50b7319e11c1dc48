// Run by a provisioner: times how long a SOCKS port takes to greet clients, beside 1,000 open connections.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect, medianTime, openManyEchoed, timed } from './loads.ts';
import { interleave } from './statistics.ts';

const [, , rounds, ports = ''] = process.argv;
const [echoPort = 0, socksPort = 0] = JSON.parse(ports) as number[];
const open = await openManyEchoed(echoPort, 1000);

// The greeting comes after the check and needs no bastion. With so many channels, sshd's own delay would drown it.
async function greet(): Promise<void> {
  const socket = await connect(socksPort);
  socket.write(Buffer.of(5, 1, 0));
  await once(socket, 'data');
  socket.resetAndDestroy();
}

const samples = await interleave(Number(rounds), {
  one: () => medianTime(300, greet),
  hundred: () => timed(() => Promise.all(Array.from({ length: 100 }, greet))),
});
writeFileSync('samples.json', JSON.stringify(samples));
for (const socket of open) socket.resetAndDestroy();
