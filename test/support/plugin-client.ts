import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { type ChannelCredentials, Client, credentials } from '@grpc/grpc-js';
import { loadSync, type ServiceDefinition } from '@grpc/proto-loader';
import { decode, encode, ExtData } from '@msgpack/msgpack';
import { systemProgram } from '../../scripts/tools/programs.ts';
import { ROOT } from '../../scripts/build/paths.ts';
import { Child, output } from './child.ts';
import { onCleanUp, scratchFolder } from './cleanup.ts';
import { generateKey } from './keys.ts';
import { EXECUTABLE } from './plugins.ts';
import { killAll, processesUsing } from './processes.ts';
import { startTcpTarget } from './targets.ts';
import { waitFor } from './wait.ts';
import type { Environment } from './workspace.ts';

// Plays Terraform's part, for what real Terraform cannot be made to do. It shares no code with the plugin.

export const COOKIE = 'd602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2';
export const WIRE_UNKNOWN = new ExtData(0, Uint8Array.of(0));

const definitions = loadSync(['tfplugin6.proto', 'plugin.proto', 'health.proto'], {
  includeDirs: [join(ROOT, 'proto')],
  longs: Number,
  enums: String,
  arrays: true,
});
const methods = Object.assign(
  {},
  ...['tfplugin6.Provider', 'plugin.GRPCController', 'grpc.health.v1.Health'].map(
    (name) => definitions[name],
  ),
) as ServiceDefinition;

export interface TlsIdentity {
  key: Buffer;
  certificate: Buffer;
}

/** A self-signed P-521 certificate, as Terraform makes one for each launch. */
export async function tlsIdentity(name = 'localhost'): Promise<TlsIdentity> {
  const folder = scratchFolder();
  const [key, certificate] = [join(folder, 'key.pem'), join(folder, 'certificate.pem')];
  const request = ['req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-521', '-nodes'];
  const subject = ['-subj', `/CN=${name}`, '-addext', `subjectAltName=DNS:${name}`];
  await output([systemProgram('openssl'), ...request, ...subject, '-keyout', key, '-out', certificate]);
  return { key: readFileSync(key), certificate: readFileSync(certificate) };
}

export type Message = Record<string, unknown>;
export type Caller = (method: string, request?: Message) => Promise<Message>;

export interface LaunchedPlugin {
  child: Child;
  /** The fields of the handshake line. */
  handshake: string[];
  call: Caller;
  /** Connects as somebody else, or with no certificate. */
  connectAs(identity?: TlsIdentity): Caller;
}

export async function launchPlugin({ tls = true, env = {} as Environment } = {}): Promise<LaunchedPlugin> {
  const folder = scratchFolder();
  const identity = tls ? await tlsIdentity() : undefined;
  onCleanUp(() => killAll(processesUsing(folder)));
  const child = new Child([EXECUTABLE], {
    cwd: folder,
    env: {
      PATH: process.env.PATH,
      HOME: folder,
      TMPDIR: folder,
      JUMPHOST_RUNTIME_DIR: join(folder, 'run'),
      TF_PLUGIN_MAGIC_COOKIE: COOKIE,
      PLUGIN_PROTOCOL_VERSIONS: '5,6',
      PLUGIN_CLIENT_CERT: identity?.certificate.toString(),
      ...env,
    },
  });
  await child.until('the handshake', () => child.stdout.includes('\n'));
  const handshake = child.stdout.trim().split('|');
  const [, , , address = '', , der = ''] = handshake;
  const connectAs = (who?: TlsIdentity): Caller => {
    if (!tls) return connect(`unix:${address}`, credentials.createInsecure());
    const trusted = Buffer.from(new X509Certificate(Buffer.from(der, 'base64')).toString());
    return connect(`unix:${address}`, credentials.createSsl(trusted, who?.key, who?.certificate));
  };
  return { child, handshake, call: connectAs(identity), connectAs };
}

function connect(target: string, channelCredentials: ChannelCredentials): Caller {
  const client = new Client(target, channelCredentials, {
    'grpc.ssl_target_name_override': 'localhost',
    'grpc.enable_http_proxy': 0,
    'grpc.max_receive_message_length': -1,
  });
  onCleanUp(() => client.close());
  return (name, request = {}) =>
    new Promise((resolve, reject) => {
      const method = methods[name];
      if (method === undefined) throw new Error(`proto/ has no method ${name}.`);
      const { path, requestSerialize, responseDeserialize } = method;
      client.makeUnaryRequest(path, requestSerialize, responseDeserialize, request, (error, response) =>
        error ? reject(error) : resolve(response as Message),
      );
    });
}

export const packed = (value: unknown): Message => ({ msgpack: encode(value) });
export const unpacked = (value: unknown): unknown => decode((value as { msgpack: Uint8Array }).msgpack);

/** Configures a bastion that never answers. The function returned waits until it is dialled. */
export async function useSilentBastion(call: Caller): Promise<() => Promise<unknown>> {
  const [silent, key] = await Promise.all([startTcpTarget(() => undefined), generateKey()]);
  const bastion = {
    hostname: '127.0.0.1',
    port: silent.port,
    private_key_file: key.file,
    connect_timeout: '1h',
  };
  await call('ConfigureProvider', { terraformVersion: '1.15.5', config: packed(bastion) });
  return () => waitFor('the dial', () => silent.connections() > 0);
}
