// Run by a provisioner: times how long a SOCKS port takes to greet a client, beside 1,000 open connections.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect, medianTime, openManyEchoed } from './loads.ts';
import { interleave } from './statistics.ts';

const [, , rounds, ports = ''] = process.argv;
const [echoPort = 0, machine = 0, user = 0, run = 0] = JSON.parse(ports) as number[];
const open = await openManyEchoed(echoPort, 1000);

// The greeting comes after the check and needs no bastion. With so many channels, sshd's own delay would drown it.
async function greet(socksPort: number): Promise<void> {
  const socket = await connect(socksPort);
  socket.write(Buffer.of(5, 1, 0));
  await once(socket, 'data');
  socket.resetAndDestroy();
}

const timing = (port: number) => (): Promise<number> => medianTime(300, () => greet(port));
const samples = await interleave(Number(rounds), {
  machine: timing(machine),
  user: timing(user),
  run: timing(run),
});
writeFileSync('samples.json', JSON.stringify(samples));
for (const socket of open) socket.resetAndDestroy();
