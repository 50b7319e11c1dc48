import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, constants } from 'node:http2';
import net from 'node:net';
import { coreProgram } from '../../../scripts/tools/cores.ts';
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

// The methods of Terraform's and OpenTofu's own client code.
test.each(['terraform-1.15.5', 'opentofu-1.11.5'])(
  'every call that %s can make is answered',
  async (core) => {
    const symbols = readFileSync(await coreProgram(core), 'latin1').matchAll(
      /tfplugin6\.\(\*providerClient\)\.(\w+)\0/g,
    );
    const methods = [...new Set([...symbols].map(([, name]) => name))];
    const plugin = await pluginWithRawCalls();

    const statuses = {};
    for (const name of methods) {
      const stream = plugin.begin(`/tfplugin6.Provider/${name}`).end(Buffer.alloc(5)).resume();
      for (const event of ['response', 'trailers'])
        stream.on(event, (headers) => (statuses[name] = headers['grpc-status']));
      await once(stream, 'close');
    }

    expect(methods).toEqual(expect.arrayContaining(['GetFunctions', 'GetResourceIdentitySchemas']));
    expect(statuses).toEqual(Object.fromEntries(methods.map((name) => [name, '0'])));
  },
);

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
