import type { PluginAddress } from './listen.ts';

export const MAGIC_COOKIE = 'd602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2';
const GO_PLUGIN_VERSION = 1;
const PROTOCOL_VERSION = 6;

/** Says why the program that started us cannot be served, if it cannot. */
export function launchComplaint(env: NodeJS.ProcessEnv): string | undefined {
  if (env.TF_PLUGIN_MAGIC_COOKIE !== MAGIC_COOKIE) {
    return 'TF_PLUGIN_MAGIC_COOKIE is not the value that Terraform sets. Unset it, and run with --help.';
  }
  const offered = env.PLUGIN_PROTOCOL_VERSIONS;
  if (offered && !offered.split(',').includes(String(PROTOCOL_VERSION))) {
    return `This provider speaks plugin protocol ${PROTOCOL_VERSION}, not ${offered}. Use a newer Terraform.`;
  }
  return undefined;
}

/** The line that Terraform waits for on stdout. The certificate is ours, in DER. */
export function handshakeLine({ network, address }: PluginAddress, certificate?: Buffer): string {
  const encoded = certificate?.toString('base64').replace(/=+$/, '') ?? '';
  return `${[GO_PLUGIN_VERSION, PROTOCOL_VERSION, network, address, 'grpc', encoded].join('|')}\n`;
}

/** What `-debug` prints, so that a Terraform started by hand uses this process. */
export function reattachInstructions({ network, address }: PluginAddress, sourceAddress: string): string {
  const providers = JSON.stringify({
    [sourceAddress]: {
      Protocol: 'grpc',
      ProtocolVersion: PROTOCOL_VERSION,
      Pid: process.pid,
      Test: true,
      Addr: { Network: network, String: address },
    },
  });
  const assignment =
    process.platform === 'win32'
      ? `$env:TF_REATTACH_PROVIDERS='${providers.replaceAll("'", "''")}'`
      : `export TF_REATTACH_PROVIDERS='${providers.replaceAll("'", "'\\''")}'`;
  return `The provider is running until Ctrl-C. In the shell that runs Terraform:\n\n  ${assignment}\n`;
}
