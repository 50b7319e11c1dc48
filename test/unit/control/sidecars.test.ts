import { existsSync, linkSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { identify } from '../../../src/system/processes/processes.ts';
import { newSidecarFiles, writePidFile } from '../../../src/control/sidecar-files.ts';
import { ask } from '../../../src/control/sidecars.ts';
import { scratchFolder } from '../../support/index.ts';

const { platform } = process;
const pretend = (value) => Object.defineProperty(process, 'platform', { value });

beforeEach(() => pretend('darwin'));
afterEach(() => pretend(platform));

/** A sidecar's files, with a socket that refuses connections. */
function refusingSidecar(identity) {
  const files = newSidecarFiles(scratchFolder(), '0'.repeat(12));
  const server = createServer().listen(join(files.folder, 'first'));
  linkSync(join(files.folder, 'first'), files.socket);
  server.close();
  writePidFile(files, identity);
  return files;
}

test('on macOS, where a full queue refuses connections, a running sidecar is waited for and not taken for gone', async () => {
  const files = refusingSidecar(await identify(process.pid));

  await expect(ask(files, 'status', {}, { patienceMs: 200 })).rejects.toThrow('did not answer within');

  expect(existsSync(files.pidFile)).toBe(true);
});

test('a sidecar that refuses connections and has ended is gone, and so are its files', async () => {
  const files = refusingSidecar({ pid: process.pid, startedAt: 'an earlier process' });

  expect(await ask(files, 'status', {})).toBeUndefined();

  expect([files.pidFile, files.socket].filter(existsSync)).toEqual([]);
});
