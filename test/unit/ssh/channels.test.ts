import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { Channels } from '../../../src/legs/ssh/channel/channels.ts';
import { SMALLEST_WINDOW } from '../../../src/legs/ssh/channel/window.ts';

const PEER = 77;
const TARGET = { host: 'db', port: 5432 };

/** Channels whose server is the test. `sent` has each message as its name and arguments. */
function connection() {
  const [sent, probes] = [[], []];
  const protocol = new Proxy(
    {},
    {
      get:
        (_, name) =>
        (...args) =>
          sent.push([name, ...args]),
    },
  );
  const channels = new Channels(
    () => protocol,
    new PassThrough(),
    (onAnswer) => probes.push(onAnswer),
  );
  const receive = (name, ...args) => channels.handlers[`CHANNEL_${name}`](null, ...args);
  const ask = () => {
    const onAnswer = jest.fn();
    const channel = channels.ask(TARGET, onAnswer);
    return { channel, onAnswer, id: sent.pop()?.[1] };
  };
  const confirm = (recipient, limits = {}) =>
    receive('OPEN_CONFIRMATION', { recipient, sender: PEER, window: 1000, packetSize: 100, ...limits });
  const open = (limits?) => {
    const asked = ask();
    confirm(asked.id, limits);
    return asked;
  };
  return { channels, sent, probes, receive, ask, confirm, open };
}

test("all bytes leave in order, within the peer's window and packet size, and then the end", async () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1, maxLength: 8 });
  const property = fc.asyncProperty(
    sizes,
    sizes,
    fc.integer({ min: 1, max: 200 }),
    async (writes, refills, packetSize) => {
      const { sent, receive, open } = connection();
      const { channel, id } = open({ window: 0, packetSize });
      const chunks = writes.map((size, index) => Buffer.alloc(size, index));
      for (const chunk of chunks) channel.write(chunk);
      channel.end();

      const packets = () => sent.filter(([name]) => name === 'channelData').map(([, , bytes]) => bytes);
      for (let turn = 0, allowed = 0; !channel.writableFinished; turn++) {
        const refill = refills[turn % refills.length];
        receive('WINDOW_ADJUST', id, refill);
        await nextTurn();
        expect(Buffer.concat(packets()).length).toBeLessThanOrEqual((allowed += refill));
      }

      expect(Buffer.concat(packets()).equals(Buffer.concat(chunks))).toBe(true);
      expect(Math.max(...packets().map(({ length }) => length))).toBeLessThanOrEqual(packetSize);
      expect(sent.slice(packets().length)).toEqual([['channelEOF', PEER]]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

test('what came before a close is delivered even if the connection is then lost, and the close is answered once', async () => {
  const { channels, sent, receive, open } = connection();
  const { channel, id } = open();

  receive('DATA', id, Buffer.from('whole'));
  receive('CLOSE', id);
  channels.onConnectionLost();

  expect(await text(channel)).toBe('whole');
  expect(sent).toEqual([['channelClose', PEER]]);
});

test("a write that waits for the window ends with the peer's close", async () => {
  const { receive, open } = connection();
  const { channel, id } = open({ window: 0 });
  const written = new Promise((resolve) => channel.write('unsent', resolve));

  receive('CLOSE', id);

  expect(await written).toBeFalsy();
});

test('a lost connection fails open channels and requests, also later ones, and sends nothing', async () => {
  const { channels, sent, ask, open } = connection();
  const [opened, asked] = [open(), ask()];

  channels.onConnectionLost();
  const later = ask();

  await expect(text(opened.channel)).rejects.toThrow('The SSH connection was lost.');
  expect([asked, later].map(({ onAnswer }) => onAnswer.mock.calls)).toEqual([[['lost']], [['lost']]]);
  expect([later.id, sent]).toEqual([undefined, []]);
});

test('a channel that was given up is closed when the server confirms it', () => {
  const { sent, ask, confirm } = connection();
  const { channel, id } = ask();

  channel.destroy();
  expect(sent).toEqual([]);
  confirm(id);

  expect(sent).toEqual([['channelClose', PEER]]);
});

test('data after the end, or for a closed or unconfirmed channel, reaches nobody', async () => {
  const { receive, ask, confirm, open } = connection();
  const closed = open();
  receive('CLOSE', closed.id);
  const { channel, id } = ask();

  receive('DATA', id, Buffer.from('early '));
  confirm(id);
  receive('DATA', closed.id, Buffer.from('stray '));
  receive('DATA', id, Buffer.from('own'));
  receive('EOF', id);
  receive('DATA', id, Buffer.from(' late'));

  expect(await text(channel)).toBe('own');
});

test('a server that ignores the window has its channel cut, and is not buffered without end', async () => {
  const { sent, receive, open } = connection();
  const { channel, id } = open();
  const failed = once(channel, 'error');

  receive('DATA', id, Buffer.alloc(SMALLEST_WINDOW + 1000));
  expect(channel.destroyed).toBe(false);
  receive('DATA', id, Buffer.alloc(SMALLEST_WINDOW));

  expect(String(await failed)).toContain('more than its window');
  expect(sent).toEqual([['channelClose', PEER]]);
});

test('the server may open a channel only from an address on which it was asked to listen', () => {
  const { channels, sent, receive } = connection();
  const accept = jest.fn();
  const offer = (type, destIP, destPort) => {
    receive('OPEN', { type, sender: PEER, window: 1, packetSize: 1, data: { destIP, destPort } });
    return sent.pop()[0];
  };
  const stop = channels.acceptFrom({ host: 'localhost', port: 80 }, accept);

  expect(offer('forwarded-tcpip', 'localhost', 80)).toBe('channelOpenConfirm');
  const refused = [
    offer('forwarded-tcpip', 'localhost', 81),
    offer('forwarded-tcpip', 'other', 80),
    offer('direct-tcpip', 'localhost', 80),
    offer('auth-agent@openssh.com'),
  ];
  stop();
  refused.push(offer('forwarded-tcpip', 'localhost', 80));

  expect(new Set(refused)).toEqual(new Set(['channelOpenFail']));
  expect(accept).toHaveBeenCalledTimes(1);
});

test('a small read gets an empty reply only while an answer is still due', async () => {
  const { channels, sent, ask, confirm } = connection();
  const repliesTo = async (bytes, parse = () => {}) => {
    channels.noteRead(bytes, 0);
    parse();
    await nextTurn();
    return sent.splice(0);
  };

  expect(await repliesTo(50)).toEqual([]);
  const { id } = ask();
  expect(await repliesTo(50)).toEqual([['ignore']]);
  expect(await repliesTo(50_000)).toEqual([]);
  expect(await repliesTo(50, () => confirm(id))).toEqual([]);
});

describe('a channel that is destroyed after its end', () => {
  async function finished(bytes) {
    const rig = connection();
    rig.channels.noteSoftware('OpenSSH_9.2p1');
    const { channel, id } = rig.open({ window: 2 ** 21, packetSize: 2 ** 15 });
    channel.end(Buffer.alloc(bytes));
    for (; !channel.writableFinished; await nextTurn()) rig.probes.shift()?.();
    rig.sent.length = 0;
    channel.destroy();
    await nextTurn();
    return { ...rig, channel, id };
  }

  test('is closed once sshd has passed on nearly all, and emits `close` only at the answer', async () => {
    const { channel, id, sent, receive } = await finished(2 ** 20);
    const held = channel.undelivered;
    receive('WINDOW_ADJUST', id, 1000);
    expect([sent, channel.undelivered]).toEqual([[], held - 1000]);

    receive('WINDOW_ADJUST', id, held);
    await nextTurn();
    expect([sent, channel.closed]).toEqual([[['channelClose', PEER]], false]);

    receive('CLOSE', id);
    await once(channel, 'close');
  });

  test('fails if the connection is lost before that', async () => {
    const { channel, channels } = await finished(10);
    channels.onConnectionLost();
    expect(String(await once(channel, 'error'))).toContain('was lost');
  });
});

test('however fast the path was, channels that take turns have a probe every 512 KiB, so a slowed link is not silent', () => {
  const { sent, probes, open } = connection();
  const uploads = Array.from({ length: 10 }, () => open({ window: 2 ** 30, packetSize: 32 * 1024 }));
  const upload = Buffer.alloc(16 * 2 ** 20);
  for (const { channel } of uploads) channel.write(upload);
  const sentBytes = () => sent.reduce((sum, [, , bytes]) => sum + bytes.length, 0);
  let arrived = 0;
  while (sentBytes() - arrived < 8 * 2 ** 20) {
    arrived = sentBytes();
    for (const answer of probes.splice(0)) answer();
  }

  expect((sentBytes() - arrived) / probes.length).toBeLessThan(600 * 1024);
});
