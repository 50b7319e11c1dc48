import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { systemProgram } from '../../scripts/tools/programs.ts';
import { Child, type Command } from './child.ts';
import { onCleanUp, scratchFolder } from './cleanup.ts';
import { IS_ROOT } from './private-system.ts';

// A Unix socket crosses network namespaces, so the machine's own network needs no new interface.
const INNER_END = `
  const { connect, createServer } = require('node:net');
  const [folder, ...ports] = process.argv.slice(1);
  let waiting = ports.length;
  for (const port of ports) {
    createServer((inner) => {
      const outer = connect(folder + '/' + port);
      inner.on('error', () => outer.destroy()).pipe(outer).on('error', () => inner.destroy()).pipe(inner);
    }).listen(port, '127.0.0.1', () => --waiting === 0 && console.log('listening'));
  }
`;

async function listenAsOuterEnd(path: string, port: number): Promise<void> {
  const outerEnd = createServer((inner) => {
    const outer = connect(port, '127.0.0.1');
    inner.on('error', () => outer.destroy()).pipe(outer);
    outer.on('error', () => inner.destroy()).pipe(inner);
  });
  await once(outerEnd.listen(path), 'listening');
  onCleanUp(() => outerEnd.close());
}

/** Makes a network namespace whose only ways out lead to `ports` on 127.0.0.1. Returns a wrapper that enters it. */
export async function isolateExcept(...ports: number[]): Promise<Command> {
  const folder = scratchFolder();
  for (const port of ports) await listenAsOuterEnd(join(folder, String(port)), port);

  const holder = new Child([
    systemProgram('unshare'),
    ...(IS_ROOT ? [] : ['--map-current-user', '--keep-caps']),
    '--net',
    ...['/bin/sh', '-c', '"$0" link set lo up && exec "$@"', systemProgram('ip')],
    ...[process.execPath, '--input-type=commonjs', '--eval', INNER_END, folder, ...ports.map(String)],
  ]);
  await holder.until('the namespace was ready', () => holder.stdout.includes('listening'));
  const privileges = IS_ROOT ? [] : ['--user', '--preserve-credentials'];
  return [systemProgram('nsenter'), `--target=${holder.pid}`, ...privileges, '--net'];
}
