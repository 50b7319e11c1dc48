import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { unzipSync } from 'fflate';
import {
  azureBlock,
  BASTION_ID,
  CLIENT_SECRET,
  CLUSTER_ID,
  registerCertificate,
  startAzure,
  VM_ID,
} from '../../support/azure.ts';
import { jumphost } from '../../support/command-line.ts';
import { sidecarLog } from '../../support/held-tunnels.ts';
import {
  createWorkspace,
  expression,
  generateKey,
  hcl,
  holdAtPrompt,
  ROOT,
  scratchFolder,
  startHttpTarget,
  startKubernetes,
  startSshd,
  waitFor,
} from '../../support/index.ts';

let web;

beforeAll(async () => {
  web = await startHttpTarget();
});

const tunnel = (form, label, inner = '') =>
  `${form} "jumphost_azure_bastion" "${label}" {\nname = "${label}"\nurl = "http://localhost/${label}"\n${inner}\n}\n`;
/** Fetches a URL during the apply, and never while planning. */
const fetchedAtApply = (label, tunnelAddress) => `
  resource "terraform_data" "${label}" {
    provisioner "local-exec" { command = "curl -fsS \${${tunnelAddress}.local_url}" }
  }\n`;

test('all three forms, and SSH with entra_login, apply from a saved plan on another machine, which holds no secret', async () => {
  const authority = await generateKey();
  const sshd = await startSshd({ config: [`TrustedUserCAKeys ${authority.file}.pub`] });
  const azure = await startAzure({ ports: { 80: web.port, 22: sshd.port } });
  azure.entra.ssh = { authorityFile: authority.file, principal: sshd.username };
  const workspace = await createWorkspace(
    `variable "secret" { ephemeral = true }
    provider "jumphost" {
      ${azureBlock({ client_secret: expression('var.secret'), entra_login: true })}
    }
    ${tunnel('resource', 'a') + fetchedAtApply('a', 'jumphost_azure_bastion.a')}
    ${tunnel('data', 'b') + fetchedAtApply('b', 'data.jumphost_azure_bastion.b')}
    ${tunnel('ephemeral', 'c') + fetchedAtApply('c', 'ephemeral.jumphost_azure_bastion.c')}
    data "jumphost_ssh" "d" { url = "http://127.0.0.1:${web.port}/d" }
    ${fetchedAtApply('d', 'data.jumphost_ssh.d')}`,
    {
      providers: [],
      env: { ...azure.env, ARM_CLIENT_SECRET: undefined, TF_VAR_secret: CLIENT_SECRET, CI: 'true' },
    },
  );

  const planned = await workspace.plan('-out=saved.tfplan');
  await workspace.nothingLeft();
  await workspace.forget();
  const applied = await workspace.succeed(['apply', 'saved.tfplan'], { env: { TF_LOG_PROVIDER: 'trace' } });
  await workspace.nothingLeft();

  expect(web.requests.splice(0).toSorted()).toEqual(['/a', '/b', '/c', '/d']);
  expect([azure.bastion.sessions.size, azure.bastion.violations]).toEqual([0, []]);
  const plan = Object.values(unzipSync(readFileSync(join(workspace.root, 'saved.tfplan'))));
  const log = sidecarLog(workspace);
  expect(log).toContain('found jumpbox');
  const stored = [
    workspace.state(),
    log,
    planned.text,
    applied.text,
    ...plan.map((bytes) => Buffer.from(bytes).toString('latin1')),
  ];
  expect(azure.secretsIn(stored.join())).toEqual([]);
});

test("a tunnel's own secret is stored only with store_secrets, and killing Terraform deletes the sessions", async () => {
  const azure = await startAzure({ ports: { 80: web.port } });
  const configuration = (more = '') =>
    `${tunnel('resource', 'a', `check_target = false\n${more}\n${azureBlock({ client_secret: CLIENT_SECRET })}`)}
    output "port" { value = jumphost_azure_bastion.a.local_port }`;
  const env = { ...azure.env, ARM_CLIENT_SECRET: undefined };
  const workspace = await createWorkspace(configuration(), { providers: [], env });

  await workspace.apply();
  expect(azure.secretsIn(workspace.state())).toEqual([]);

  await workspace.write(configuration('store_secrets = true'));
  await workspace.apply();
  expect(azure.secretsIn(workspace.state())).not.toEqual([]);

  await workspace.write(`${configuration('store_secrets = true')}\nresource "terraform_data" "new" {}`);
  const { terraform } = await holdAtPrompt(workspace);
  await azure.sessionsDeleted();
  connect(workspace.outputs().port, '127.0.0.1').on('error', () => undefined);
  await waitFor('a session in use', () => azure.bastion.reached.length > 0);
  expect(azure.bastion.sessions.size).toBe(1);
  terraform.process.kill('SIGKILL');
  await workspace.nothingLeft();
  expect(azure.bastion.sessions.size).toBe(0);
});

test('check reports the stages, and passes neither a closed port nor another machine', async () => {
  const azure = await startAzure({ ports: { 80: web.port } });
  const archive = await (await registerCertificate(azure))('');
  const workspace = await createWorkspace(
    {},
    { providers: [], env: { ...azure.env, ARM_CLIENT_CERTIFICATE_PATH: archive } },
  );
  const options = ['--azure-bastion-bastion-id', BASTION_ID, '--azure-bastion-target-id', VM_ID];
  const check = (target) => jumphost(workspace, ['check', '--type', 'azure_bastion', ...options, target]);

  expect((await check('localhost:80')).text).toMatch(
    /ok login.*\(certificate\).*ok resolve.*jumpbox.*ok forward.*The route works/,
  );
  expect(await check('localhost:81')).toMatchObject({
    code: 1,
    text: expect.stringContaining('port 81 of jumpbox'),
  });
  expect(await check('db.internal:80')).toMatchObject({
    code: 1,
    text: expect.stringContaining('jumphost_ssh'),
  });
  expect(azure.bastion.sessions.size).toBe(0);
});

test('a plan fails for another machine and for a missing role, even with no check of the target', async () => {
  const azure = await startAzure({ denied: ['nic'] });
  const unchecked = `check_target = false\n${azureBlock()}`;
  const workspace = await createWorkspace(
    tunnel('data', 'a', unchecked) + tunnel('data', 'b', unchecked).replace('localhost', 'db.internal'),
    { providers: [], env: azure.env },
  );

  const { text } = await workspace.fail(['plan']);

  expect(text).toMatch(/Azure denied a permission.*role Reader/);
  expect(text).toMatch(/the target is db.internal:80.*jumphost_ssh/);
});

test('validate finds mistakes in the block', async () => {
  const mistakes = [
    [{ bastion_id: 'hub' }, 'Give the id of an azurerm_bastion_host'],
    [{ bastion_id: null }, 'names no bastion'],
    [{ target_id: `${VM_ID}/../other?x=` }, 'Give the id of a VM'],
    [{ target_id: '' }, 'names no target'],
    [{ target_ip: '10.0.0.4' }, 'Both `target_id` and `target_ip`'],
    [{ target_id: null, target_ip: 'db.internal' }, 'Give an IPv4 address'],
    [{ environment: 'german' }, 'Write "public"'],
    [{ metadata_host: 'https://management.test' }, 'Give a host alone'],
  ];
  const workspace = await createWorkspace(
    mistakes.map(([settings], index) => tunnel('data', `t${index}`, azureBlock(settings))).join(''),
    { providers: [] },
  );

  const { text } = await workspace.fail(['validate']);

  expect(mistakes.map(([, said]) => said).filter((said) => !text.includes(said))).toEqual([]);
});

test('with nothing on PATH, the example makes an object in a cluster that is known only during the apply', async () => {
  const cluster = await startKubernetes();
  const azure = await startAzure({ clusterHost: cluster.hostname, ports: { 443: cluster.port } });
  const example = readFileSync(join(ROOT, 'examples/private-aks/main.tf'), 'utf8');
  const outputs = {
    bastion_id: BASTION_ID,
    cluster_id: CLUSTER_ID,
    host: `https://${cluster.hostname}`,
    cluster_ca_certificate: cluster.ca,
    token: cluster.token,
  };
  const workspace = await createWorkspace(
    {
      'versions.tf': '',
      'main.tf': example.replace(/^ +azurerm +=.*\n/m, '').replace(/^provider "azurerm" {.*?^}/ms, ''),
      'aks/main.tf': `resource "terraform_data" "aks" { input = ${hcl(outputs)} }
        ${Object.keys(outputs)
          .map((name) => `output "${name}" { value = terraform_data.aks.output.${name} }`)
          .join('\n')}`,
    },
    { providers: ['kubernetes'], env: { ...azure.env, PATH: scratchFolder() } },
  );

  await workspace.apply();
  expect((await cluster.configMap('cluster-info')).data).toEqual({ reached_through: 'Azure Bastion' });

  const settings = [
    '--azure-bastion-bastion-id',
    BASTION_ID,
    '--azure-bastion-target-id',
    CLUSTER_ID,
    '--kubernetes-host',
    outputs.host,
  ];
  const secrets = [
    '--from-env',
    'kubernetes.token=TOKEN',
    '--from-env',
    'kubernetes.cluster_ca_certificate=CA',
  ];
  Object.assign(workspace.env, { TOKEN: cluster.token, CA: cluster.ca });
  const { text } = await jumphost(workspace, [
    'check',
    '--type',
    'kubernetes',
    ...settings,
    ...secrets,
    '--connect-timeout=3s',
    'service/absent:80',
  ]);
  expect(text).toMatch(/ok resolve.*The cluster has no such target/);

  await workspace.plan('-destroy', '-out=saved.tfplan');
  await workspace.nothingLeft();
  await workspace.apply('saved.tfplan');
  expect(await cluster.configMap('cluster-info')).toBeUndefined();
  await azure.sessionsDeleted();
});
