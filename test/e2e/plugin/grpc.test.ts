import { once } from 'node:events';
import { connect, constants } from 'node:http2';
import net from 'node:net';
import { onCleanUp } from '../../support/index.ts';
import { launchPlugin, packed, useSilentBastion } from '../../support/plugin-client.ts';

const CHECK = '/grpc.health.v1.Health/Check';

/** A plugin, and a way to send it what no gRPC client would. */
async function pluginWithRawCalls() {
  const plugin = await launchPlugin({ tls: false });
  const session = connect('http://localhost', { createConnection: () => net.connect(plugin.handshake[3]) });
  onCleanUp(() => session.destroy());
  const begin = (path) =>
    session
      .request({ ':method': 'POST', ':path': path, 'content-type': 'application/grpc' }, { endStream: false })
      .on('error', () => {});
  return { ...plugin, session, begin };
}

const serves = async ({ call }) => (await call('Check', { service: 'plugin' })).status === 'SERVING';

test.each([
  ['an unknown method', '/tfplugin6.Provider/Nothing', '0000000000', 12, 'has no method'],
  ['no message', CHECK, '', 13, 'not one whole message'],
  ['half a message', CHECK, '00000000050a', 13, 'not one whole message'],
  ['two messages', CHECK, '00000000000000000000', 13, 'not one whole message'],
  ['a compressed message', CHECK, '0100000000', 12, 'compressed'],
  ['a message that is no protobuf', CHECK, '00000000010a', 13, 'out of range'],
])('%s fails that call alone, with the reason', async (_, path, body, status, reason) => {
  const plugin = await pluginWithRawCalls();

  const [headers] = await once(plugin.begin(path).end(Buffer.from(body, 'hex')), 'response');

  expect(headers['grpc-status']).toBe(String(status));
  expect(decodeURIComponent(headers['grpc-message'])).toContain(reason);
  expect(await serves(plugin)).toBe(true);
});

test('calls that are reset before or while their request arrives cost nothing else', async () => {
  const plugin = await pluginWithRawCalls();

  for (const code of [constants.NGHTTP2_CANCEL, constants.NGHTTP2_INTERNAL_ERROR]) {
    const stream = plugin.begin(CHECK);
    stream.write(Buffer.alloc(3), () => stream.close(code));
    await new Promise((resolve) => stream.resume().on('close', resolve));
  }
  plugin.begin(CHECK).write(Buffer.alloc(3), () => plugin.session.destroy());
  await once(plugin.session, 'close');

  expect(await serves(plugin)).toBe(true);
});

test('a call that Terraform drops is cancelled', async () => {
  const plugin = await pluginWithRawCalls();
  const dialled = await useSilentBastion(plugin.call);
  const field = (number, bytes) => Buffer.concat([Buffer.of((number << 3) | 2, bytes.length), bytes]);
  const request = [field(1, Buffer.from('jumphost_ssh')), field(2, field(1, packed({ port: 80 }).msgpack))];
  const prefix = Buffer.of(0, 0, 0, 0, Buffer.concat(request).length);
  const read = plugin.begin('/tfplugin6.Provider/ReadDataSource').end(Buffer.concat([prefix, ...request]));
  await dialled();

  read.close(constants.NGHTTP2_CANCEL);

  await plugin.child.until('the end of the call', () =>
    plugin.child.stderr.includes('Answered ReadDataSource'),
  );
  expect(await serves(plugin)).toBe(true);
});
