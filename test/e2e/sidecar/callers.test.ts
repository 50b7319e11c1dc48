import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { endsOf } from '../../../src/system/callers/caller.ts';
import { CallerFinder } from '../../../src/system/callers/finder.ts';
import { linuxCallers } from '../../../src/system/callers/linux.ts';
import { macosCallers } from '../../../src/system/callers/macos.ts';
import { openSocketLookup } from '../../../src/system/callers/socket-diag.ts';
import { findInTables, printedEnd } from '../../../src/system/callers/socket-table.ts';
import { parseLineage, pidInNetstat } from '../../../src/system/callers/windows.ts';
import { asAnotherUser, Child, scratchFolder, serve } from '../../support/index.ts';

let server, port;

beforeEach(async () => {
  server = createServer({ allowHalfOpen: true, pauseOnConnect: true });
  ({ port } = await serve(server));
});

/** The server's end of a connection from a child process. */
async function fromChild(wrap = (command) => command) {
  const child = new Child(
    wrap(['/bin/bash', '--norc', '-c', `exec 3<>/dev/tcp/127.0.0.1/${port}; read -r line`]),
    { cwd: '/' },
  );
  return { socket: (await once(server, 'connection'))[0], child };
}

// Debian's lsof and ps take the options of macOS's, and print the same.
describe.each([
  ['Linux', linuxCallers(tmpdir())],
  ['Linux, where the addon cannot be loaded', linuxCallers('/dev/null')],
  ['macOS', macosCallers],
])('the way of %s', (_, search) => {
  const finder = new CallerFinder(search);

  test('finds this process, and each of several clients with its ancestors', async () => {
    expect(await finder.works()).toBe(true);
    const clients = [await fromChild(), await fromChild(), await fromChild()];

    const callers = await Promise.all(clients.map(({ socket }) => finder.find(socket)));

    expect(callers.map(({ ancestors }) => ancestors.slice(0, 2).map(({ pid }) => pid))).toEqual(
      clients.map(({ child }) => [child.pid, process.pid]),
    );
    expect(callers[0]).toMatchObject({ isThisUserOrRoot: true, user: `UID ${process.getuid()}` });
    expect(callers[0].ancestors[0].program).toMatch(/bash$/);
  });

  test('does not take another user for this one', async () => {
    const { socket } = await fromChild(asAnotherUser);

    expect((await finder.find(socket))?.isThisUserOrRoot).not.toBe(true);
  });

  test('does not take a client that has closed its socket for root', async () => {
    const client = connect(port, '127.0.0.1');
    const [[socket]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);

    await once(client.destroy(), 'close');

    expect(await finder.find(socket)).toBeUndefined();
  });
});

describe('sock_diag', () => {
  test.each([
    ['an IPv4 client', '127.0.0.1'],
    ['a client that reaches IPv4 from an IPv6 socket, as Java does', '::ffff:127.0.0.1'],
  ])('gives the row of the table for %s, and leaves no file', async (_, host) => {
    const folder = scratchFolder();
    const client = connect(port, host);
    const ends = endsOf((await once(server, 'connection'))[0]);

    const row = openSocketLookup(folder)(ends);

    expect(row).toEqual({ uid: process.getuid(), inode: (await findInTables([ends])).get(ends).inode });
    expect(readdirSync(folder)).toEqual([]);
    client.destroy();
  });

  test("does not take a listener on a vanished client's port for the client", () => {
    const ends = { client: { host: '127.0.0.1', port }, server: { host: '127.0.0.1', port: 9 } };

    expect(openSocketLookup(scratchFolder())(ends)).toBeUndefined();
  });
});

test('an IPv6 client is looked up as the kernel prints it', () => {
  expect(printedEnd({ host: 'fd00::a:5', port: 443 }, 'tcp6')).toBe('000000FD000000000000000005000A00:01BB');
});

test("Windows' netstat is read in any language, and a closed socket has no owner", () => {
  const listing = [
    '  Proto  Lokale Adresse         Remoteadresse          Status           PID',
    '  TCP    127.0.0.1:20000        127.0.0.1:50001        HERGESTELLT      700',
    '  TCP    127.0.0.1:50001        127.0.0.1:20000        HERGESTELLT      4242',
    '  TCP    127.0.0.1:50002        127.0.0.1:20000        WARTEND          0',
    '  TCP    [::1]:50003            [::1]:20000            SCHLIESSEN WARTEN 77',
  ].join('\r\n');
  const pidOf = (host, from) =>
    pidInNetstat(listing, { client: { host, port: from }, server: { host, port: 20_000 } });

  expect([pidOf('127.0.0.1', 50_001), pidOf('127.0.0.1', 50_002), pidOf('::1', 50_003)]).toEqual([
    4242,
    undefined,
    77,
  ]);
});

test.each([
  ['S-1-5-21-1', true],
  ['S-1-5-18', true],
  ['S-1-5-21-2', false],
  ['', false],
])('on Windows, a process of "%s" is admitted: %s', (owner, isThisUserOrRoot) => {
  expect(parseLineage(`S-1-5-21-1|${owner}|4242,1330,a,b.exe|8,1320,terraform.exe`)).toMatchObject({
    isThisUserOrRoot,
    ancestors: [{ pid: 4242, startedAt: '1330', program: 'a,b.exe' }, { pid: 8 }],
  });
});
