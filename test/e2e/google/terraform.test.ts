import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { jumphost } from '../../support/command-line.ts';
import {
  federatedFile,
  GROUP,
  INSTANCE,
  KEY_FILE,
  NETWORK,
  newInstance,
  PERSON,
  PROJECT,
  REGION,
  startGoogle,
  startInstanceSshd,
  SUBJECT_TOKEN,
  ZONE,
} from '../../support/google.ts';
import { createWorkspace, startHttpTarget, startKubernetes } from '../../support/index.ts';

test('one apply with no program on PATH makes objects in a real API server, and a saved plan changes them', async () => {
  const [google, cluster] = await Promise.all([startGoogle(), startKubernetes()]);
  await startInstanceSshd(google, cluster.hosts);
  google.world.groupHosts = [cluster.hostname];
  google.world.instances.set(`staging/${INSTANCE}`, newInstance());
  const objectThrough = (name, tunnel) => `
    provider "kubernetes" {
      alias                  = "${name}"
      host                   = ${tunnel}.local_url
      tls_server_name        = ${tunnel}.tls_server_name
      cluster_ca_certificate = ${JSON.stringify(cluster.ca)}
      token                  = "${cluster.token}"
    }
    resource "kubernetes_config_map_v1" "${name}" {
      provider = kubernetes.${name}
      metadata { name = "${name}" }
      data = { release = var.release }
    }`;
  const workspace = await createWorkspace(
    `variable "release" { default = "1" }
    provider "jumphost" {
      gcp_iap {
        instance = "${INSTANCE}"
        zone     = "${ZONE}"
        os_login = true
      }
    }
    resource "jumphost_ssh" "gke" { url = "${cluster.endpoint}" }
    ephemeral "jumphost_iap" "gke" {
      url = "${cluster.endpoint}"
      gcp_iap {
        region     = "${REGION}"
        network    = "${NETWORK}"
        dest_group = "${GROUP}"
      }
    }
    ${objectThrough('ssh', 'jumphost_ssh.gke')}
    ${objectThrough('group', 'ephemeral.jumphost_iap.gke')}`,
    {
      providers: ['kubernetes'],
      env: { ...google.keyEnv, GOOGLE_PROJECT: PROJECT, PATH: '/nowhere', CI: 'true' },
    },
  );
  const releases = () =>
    Promise.all(['ssh', 'group'].map(async (name) => (await cluster.configMap(name)).data.release));

  expect((await workspace.apply()).text).not.toContain('Warning');
  expect(await releases()).toEqual(['1', '1']);

  await workspace.plan('-out=saved.tfplan', '-var=release=2');
  await workspace.forget();
  const elsewhere = await workspace.fail(['apply', 'saved.tfplan'], { env: { GOOGLE_PROJECT: 'staging' } });
  expect(elsewhere.text).toMatch(/The saved plan is for another bastion.*projects\/staging\//s);
  await workspace.apply('saved.tfplan');
  expect(await releases()).toEqual(['2', '2']);
  expect(google.world.violations).toEqual([]);
  await workspace.nothingLeft();
});

test("a tunnel's own credentials are stored only with store_secrets, and no token is logged", async () => {
  const [google, target] = await Promise.all([startGoogle(), startHttpTarget('hello')]);
  const tunnel = (form, secret) => `
    ${form} "jumphost_iap" "web" {
      name          = "${form}"
      url           = "http://${INSTANCE}:${target.port}/"
      store_secrets = var.store
      gcp_iap {
        instance = "projects/${PROJECT}/zones/${ZONE}/instances/${INSTANCE}"
        ${secret}
      }
    }`;
  const token = google.world.issueToken(PERSON);
  const workspace = await createWorkspace(
    `variable "store" { default = false }
    ${tunnel('resource', `credentials = ${JSON.stringify(JSON.stringify(KEY_FILE))}`)}
    ${tunnel('data', `access_token = "${token}"`)}
    data "http" "web" {
      for_each = { resource = jumphost_iap.web.local_url, data = data.jumphost_iap.web.local_url }
      url      = each.value
    }
    output "bodies" { value = [for one in data.http.web : one.response_body] }`,
    { providers: ['http'], env: google.env },
  );
  const secrets = [token, KEY_FILE.private_key.split('\n')[3]];

  await workspace.apply();
  expect(workspace.outputs().bodies).toEqual(['hello', 'hello']);
  const written = [
    workspace.state(),
    ...workspace.runtimeFiles('.log').map((file) => readFileSync(file, 'utf8')),
  ].join();
  expect(written).toContain('got credentials from access_token');
  expect([...secrets, ...google.world.tokens.keys()].filter((secret) => written.includes(secret))).toEqual(
    [],
  );

  await workspace.applySavedPlan('-var=store=true');
  expect(secrets.filter((secret) => !workspace.state().includes(secret))).toEqual([]);
});

test('check shows each stage, and says when a target is another machine', async () => {
  const google = await startGoogle();
  await startInstanceSshd(google);
  const workspace = await createWorkspace(
    {},
    {
      providers: [],
      env: {
        ...google.keyEnv,
        GOOGLE_PROJECT: PROJECT,
        GOOGLE_ZONE: ZONE,
        FEDERATED: JSON.stringify(federatedFile({ file: 'jwt' })),
      },
    },
  );
  await workspace.write({ jwt: SUBJECT_TOKEN });
  const check = (...args) => jumphost(workspace, ['check', '--gcp-iap-instance', INSTANCE, ...args]);

  const [ssh, plain, other] = await Promise.all([
    check('-', '--gcp-iap-os-login'),
    check('--type', 'iap', 'localhost:22', '--from-env', 'gcp_iap.credentials=FEDERATED'),
    check('--type', 'iap', '10.0.0.9:22'),
  ]);

  expect([ssh.code, plain.code, other.code]).toEqual([0, 0, 1]);
  expect(ssh.stdout).toMatch(
    /credentials from GOOGLE_CREDENTIALS.*OS Login gave the user.*guest attributes of bastion/s,
  );
  expect(other.stderr).toContain('jumphost_ssh');
  expect(existsSync(join(workspace.home, '.ssh'))).toBe(false);
});
