import { once } from 'node:events';
import { join } from 'node:path';
import { MAGIC_COOKIE } from '../../src/plugin/handshake.ts';
import { Child, output } from '../../test/support/child.ts';
import { scratchFolder } from '../../test/support/cleanup.ts';
import { providerBlock } from '../../test/support/hcl.ts';
import { residentMiB } from '../../test/support/held-tunnels.ts';
import { holdAtPrompt } from '../../test/support/hold.ts';
import { EXECUTABLE } from '../../test/support/plugins.ts';
import { createWorkspace, type Files, type Workspace } from '../../test/support/workspace.ts';
import { systemProgram } from '../tools/programs.ts';
import { type ProviderName, providerProgram } from '../tools/providers.ts';
import { timed } from './loads.ts';
import type { Rig, Row } from './rig.ts';
import { comparison, interleave } from './statistics.ts';

export async function handshake({ rounds = 31 }: Rig): Promise<Row[]> {
  const folder = scratchFolder();
  // As Terraform launches a provider.
  const env = {
    PATH: process.env.PATH,
    TMPDIR: folder,
    TF_PLUGIN_MAGIC_COOKIE: MAGIC_COOKIE,
    PLUGIN_PROTOCOL_VERSIONS: '5,6',
    PLUGIN_CLIENT_CERT: await output([
      systemProgram('openssl'),
      ...'req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-521 -subj /CN=localhost'.split(' '),
      ...['-keyout', join(folder, 'key')],
    ]),
  };
  const launch = (file: string) => async (): Promise<number> => {
    const start = performance.now();
    const plugin = new Child([file], { env });
    await Promise.race([once(plugin.process.stdout, 'data'), plugin.finished]);
    const ms = performance.now() - start;
    await plugin.kill();
    if (!plugin.stdout.includes('|grpc|')) throw new Error(`${file} gave no handshake:\n${plugin.stderr}`);
    return ms;
  };
  const { ours, go } = await interleave(rounds, {
    ours: launch(EXECUTABLE),
    go: launch(await providerProgram('null')),
  });
  return [['Exec to handshake line', ...comparison(ours, go, 'ms', 'hashicorp/null')]];
}

/** After a real `init`, so that each command pays for the providers' checksums as a user's does. */
async function initialised(files: Files, providers: ProviderName[]): Promise<Workspace> {
  const workspace = await createWorkspace(files, { providers });
  await workspace.init();
  return workspace;
}

function withTunnels({ sshd, targets }: Rig, count: number): Promise<Workspace> {
  const main = `
    ${providerBlock(sshd.settings)}
    data "jumphost_ssh" "web" {
      count = ${count}
      name  = "tunnel-\${count.index}"
      url   = "http://127.0.0.1:${targets.http}/"
    }
    data "http" "page" { url = data.jumphost_ssh.web[0].local_url }
    output "page" { value = data.http.page.response_body }
  `;
  return initialised(main, ['http']);
}

/** Each plan starts its own sidecar, and must log in exactly as often as expected. */
function planning({ sshd }: Rig, workspace: Workspace, logins = 1): () => Promise<number> {
  return async () => {
    const before = sshd.logins();
    const ms = await timed(() => workspace.plan());
    await workspace.nothingLeft();
    if (sshd.logins() - before !== logins)
      throw new Error(`A plan logged in ${sshd.logins() - before} times.`);
    return ms;
  };
}

export async function plan(rig: Rig): Promise<Row[]> {
  const withoutTunnel = `
    resource "tls_private_key" "key" { algorithm = "ED25519" }
    data "http" "page" { url = "http://127.0.0.1:${rig.targets.http}/" }
    output "page" { value = data.http.page.response_body }
  `;
  const { direct, one, hundred } = await interleave(rig.rounds ?? 31, {
    direct: planning(
      rig,
      await initialised({ 'versions.tf': '', 'main.tf': withoutTunnel }, ['http', 'tls']),
      0,
    ),
    one: planning(rig, await withTunnels(rig, 1)),
    hundred: planning(rig, await withTunnels(rig, 100)),
  });
  return [
    ['Plan, 1 tunnel', ...comparison(one, direct, 'ms', 'no tunnel, hashicorp/tls')],
    ['Plan, 100 tunnels, one login', ...comparison(hundred, one, 'ms', '1 tunnel')],
  ];
}

export async function manyTunnels(rig: Rig): Promise<Row[]> {
  const [few, many] = [await withTunnels(rig, 100), await withTunnels(rig, 1000)];
  const memory = (workspace: Workspace) => async (): Promise<number> => {
    const apply = await holdAtPrompt(workspace);
    const mib = residentMiB(workspace.sidecarPids()[0] ?? NaN);
    await apply.decline();
    await workspace.nothingLeft();
    return mib;
  };
  const times = await interleave(rig.rounds ?? 3, { few: planning(rig, few), many: planning(rig, many) });
  const sizes = await interleave(1, { few: memory(few), many: memory(many) });
  return [
    ['Plan, 1,000 tunnels, one login', ...comparison(times.many, times.few, 'ms', '100 tunnels')],
    ['Memory, 1,000 tunnels', ...comparison(sizes.many, sizes.few, 'MiB', '100 tunnels')],
  ];
}
