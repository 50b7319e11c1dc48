import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { INSTANCE, startAws } from '../../support/aws.ts';
import { clusterProvider, kubernetesBlock, serviceTunnels } from '../../support/cluster.ts';
import { jumphost } from '../../support/command-line.ts';
import { FaultProxy } from '../../support/fault-proxy.ts';
import {
  createWorkspace,
  freePort,
  hcl,
  holdAtPrompt,
  onCleanUp,
  providerBlock,
  ROOT,
  scratchFolder,
  startHttpTarget,
  startPostgresql,
  startSshd,
} from '../../support/index.ts';
import { sidecarLog } from '../../support/held-tunnels.ts';
import { workspaceWithEveryType } from './every-type-root.ts';
import { startNamed, whoAnswersAt } from './helpers.ts';
import { workspaceOfRelease } from './released-root.ts';

/** Fetches a path when it is created, which it is again whenever `var.round` changes. */
const fetches = (name, address) => `
  resource "terraform_data" "${name}" {
    triggers_replace = var.round
    provisioner "local-exec" { command = "curl -fsS --noproxy '*' http://\${${address}}/${name}/\${var.round}" }
  }
`;
const ROUND = 'variable "round" { default = 1 }\n';
const NO_OTHERS = { providers: [] };

export function terraformTests(shared) {
  let cluster, web;
  beforeAll(async () => {
    ({ cluster } = shared);
    web = await startHttpTarget();
    await cluster.expose('web', web.port);
  });
  beforeEach(() => void web.requests.splice(0));

  /** The same API server at another address, which is another cluster for all that anyone can tell. */
  async function secondCluster() {
    const proxy = await FaultProxy.start(cluster.api.port);
    onCleanUp(() => proxy.close());
    const config = JSON.parse(cluster.kubeconfig());
    config.clusters.push({
      name: 'second',
      cluster: { ...config.clusters[0].cluster, server: `https://127.0.0.1:${proxy.port}` },
    });
    config.contexts.push({ name: 'second', context: { cluster: 'second', user: 'test' } });
    const useContext = (workspace, name) =>
      writeFileSync(
        join(workspace.home, 'kubeconfig'),
        JSON.stringify({ ...config, 'current-context': name }),
      );
    return { proxy, useContext };
  }

  test.each(['terraform-1.15.5', 'opentofu-1.11.5'])(
    'on %s all three forms reach a private cluster through a bastion, also from a saved plan',
    async (core) => {
      const sshd = await startSshd({ hosts: cluster.api.hosts });
      const workspace = await createWorkspace(
        {
          kubeconfig: cluster.kubeconfig(undefined, {
            server: cluster.api.endpoint,
            'tls-server-name': undefined,
          }),
          'main.tf': `
            ${ROUND}
            ${clusterProvider({ config_path: 'kubeconfig' }, sshd.settings)}
            resource "jumphost_kubernetes" "web" { url = "http://web.default.svc.cluster.local/path" }
            data "jumphost_kubernetes" "web" {
              service   = "web"
              port_name = "main"
            }
            ephemeral "jumphost_kubernetes" "web" {
              selector = { app = "web" }
              port     = 8080
            }
            ${fetches('resource', 'jumphost_kubernetes.web.local_address')}
            ${fetches('data', 'data.jumphost_kubernetes.web.local_address')}
            ${fetches('ephemeral', 'ephemeral.jumphost_kubernetes.web.local_address')}
            output "url" { value = jumphost_kubernetes.web.local_url }
            output "name" { value = data.jumphost_kubernetes.web.tls_server_name }
          `,
        },
        { core, ...NO_OTHERS },
      );
      const fetched = (round) => ['data', 'ephemeral', 'resource'].map((form) => `/${form}/${round}`);

      await workspace.apply();
      expect(web.requests.splice(0).sort()).toEqual(fetched(1));
      expect(sshd.logins()).toBe(1);
      expect(workspace.outputs()).toEqual({
        url: expect.stringMatching(/^http:\/\/127\.0\.0\.1:2\d{4}\/path$/),
        name: 'web.default.svc',
      });

      const { apply } = await workspace.applySavedPlan('-var=round=2');
      expect(web.requests.sort()).toEqual(fetched(2));
      expect(apply.text).not.toContain('Warning');
      expect(workspace.state()).not.toContain(cluster.api.token);
      await workspace.nothingLeft();
    },
  );

  test.each(['terraform-1.5.7', 'terraform-1.15.5', 'opentofu-1.11.5'])(
    'the state that version 0.2.0 wrote on %s plans no change to a port or an id, and its tunnels work',
    async (core) => {
      const workspace = await workspaceOfRelease({ cluster, web }, core);
      const state = readFileSync(join(ROOT, 'test', 'fixtures', `state-0.2.0-${core}.json`), 'utf8');
      await workspace.write({ 'terraform.tfstate': state });

      expect((await workspace.plan()).empty).toBe(true);
      expect(web.requests.sort()).toEqual(['/0', '/1', '/2']);
    },
  );

  test.each(['terraform-1.5.7', 'terraform-1.15.5', 'opentofu-1.11.5'])(
    'the state with every type that version 0.3.0 wrote on %s plans no change, and its tunnels work',
    async (core) => {
      const workspace = await workspaceWithEveryType({ cluster, web }, core);
      const state = readFileSync(join(ROOT, 'test', 'fixtures', `state-0.3.0-${core}.json`), 'utf8');
      await workspace.write({ 'terraform.tfstate': state });

      expect((await workspace.plan()).empty).toBe(true);
      expect(web.requests.sort()).toEqual(['/azure', '/data', '/iap', '/kubernetes', '/ssh', '/ssm']);
    },
  );

  test('a private cluster is reached over SSM alone, and over SSH inside SSM', async () => {
    const sshd = await startSshd({ hosts: cluster.api.hosts });
    const aws = await startAws({
      Instances: { [INSTANCE]: { Hosts: [cluster.api.hostname], Ports: { 22: sshd.port } } },
    });
    const settings = { ...cluster.settings, host: cluster.api.endpoint, tls_server_name: undefined };
    const tunnel = (name, more = '') => `
      data "jumphost_kubernetes" "${name}" {
        url = "http://web.default.svc"
        ${more}
        aws_ssm { instance_id = "${INSTANCE}" }
        ${kubernetesBlock(settings)}
      }
      ${fetches(name, `data.jumphost_kubernetes.${name}.local_address`)}
    `;
    const bastion = `bastion = ${hcl({ ...sshd.settings, port: 22 })}`;
    const workspace = await createWorkspace(ROUND + tunnel('ssm') + tunnel('ssh', bastion), {
      ...NO_OTHERS,
      env: aws.env,
    });

    await workspace.apply();

    expect(web.requests.sort()).toEqual(['/ssh/1', '/ssm/1']);
    expect(sshd.logins()).toBe(1);
    const { Sessions, Violations } = await aws.state();
    expect(Sessions.map(({ Port }) => Number(Port)).sort((a, b) => a - b)).toEqual([22, cluster.api.port]);
    expect(Violations).toEqual([]);
  });

  test("a provider behind a module's own tunnel creates, refreshes, imports and destroys", async () => {
    // The service behind the tunnel is the API server itself.
    await cluster.expose('inner', cluster.api.port);
    await cluster.api.putConfigMap('imported', { a: '1' });
    const configMap = (name) => `
      resource "kubernetes_config_map_v1" "${name}" {
        metadata { name = "${name}" }
        data = { a = "1" }
      }
    `;
    const workspace = await createWorkspace(
      `
        resource "jumphost_kubernetes" "inner" {
          url           = "https://inner.default.svc:80"
          store_secrets = true
          ${kubernetesBlock(cluster.settings)}
        }
        provider "kubernetes" {
          host                   = jumphost_kubernetes.inner.local_url
          tls_server_name        = "${cluster.api.hostname}"
          cluster_ca_certificate = ${hcl(cluster.api.ca)}
          token                  = "${cluster.api.token}"
        }
        ${configMap('created')}
      `,
      { providers: ['kubernetes'] },
    );

    await workspace.apply();
    await workspace.write({ 'more.tf': configMap('imported') });
    await workspace.succeed(['import', 'kubernetes_config_map_v1.imported', 'default/imported']);
    expect((await workspace.plan()).empty).toBe(true);
    expect(await cluster.api.configMap('created')).toBeDefined();

    await workspace.applySavedPlan('-destroy');
    expect([await cluster.api.configMap('created'), await cluster.api.configMap('imported')]).toEqual([
      undefined,
      undefined,
    ]);
  });

  test('the example makes a role in a database of a private cluster, and drops it', async () => {
    const [sshd, database] = await Promise.all([startSshd({ hosts: cluster.api.hosts }), startPostgresql()]);
    const namespace = 'databases';
    await cluster.addNamespace(namespace);
    await cluster.addPod('postgresql', { namespace, ports: { 5432: database.port } });
    await cluster.addService('postgresql', { ports: [{ port: 5432 }] }, namespace);
    // A local value stands for EKS's description of the cluster, and a script for `aws eks get-token`.
    const eks = { endpoint: cluster.api.endpoint, certificate_authority: [{ data: btoa(cluster.api.ca) }] };
    const credential = {
      apiVersion: 'client.authentication.k8s.io/v1beta1',
      kind: 'ExecCredential',
      status: { token: cluster.api.token },
    };
    const programs = scratchFolder();
    writeFileSync(join(programs, 'aws'), `#!/bin/sh\necho '${JSON.stringify(credential)}'\n`, {
      mode: 0o755,
    });
    const { hostname, ...login } = sshd.settings;
    const variables = {
      bastion_hostname: hostname,
      cluster_name: 'private',
      admin_password: database.password,
    };
    const workspace = await createWorkspace(
      {
        'versions.tf': '',
        'main.tf': readFileSync(join(ROOT, 'examples/in-cluster-postgresql/main.tf'), 'utf8')
          .replace(/^ +aws +=.*\n/m, '')
          .replace(/^data "aws_eks_cluster" [^}]*}/m, `locals { eks = ${hcl(eks)} }`)
          .replaceAll('data.aws_eks_cluster.this', 'local.eks'),
        'override.tf': providerBlock(login),
        'terraform.tfvars.json': JSON.stringify(variables),
      },
      { providers: ['postgresql'], env: { PATH: `${programs}:${process.env.PATH}` } },
    );
    const roles = () => database.query("select rolname from pg_roles where rolname = 'app'");

    await workspace.apply();
    expect(await roles()).toEqual(['app']);

    await workspace.applySavedPlan('-destroy');
    expect(await roles()).toEqual([]);
  });

  test('the apply may write the kubeconfig and install the service, and a tunnel can be disabled', async () => {
    const workspace = await createWorkspace(
      {
        'made-later': cluster.kubeconfig(),
        'main.tf': `
          ${ROUND}
          ${clusterProvider({ config_path: 'kubeconfig' }, { connect_timeout: '2m' })}
          resource "terraform_data" "cluster" {
            provisioner "local-exec" { command = "cp made-later kubeconfig" }
          }
          resource "jumphost_kubernetes" "late" {
            service    = "installed-late"
            port       = 80
            depends_on = [terraform_data.cluster]
          }
          ${fetches('late', 'jumphost_kubernetes.late.local_address')}
          data "jumphost_kubernetes" "off" {
            enabled   = false
            namespace = "vault"
            service   = "active"
            port      = 8200
          }
          output "off" { value = data.jumphost_kubernetes.off.local_address }
        `,
      },
      NO_OTHERS,
    );
    const terraform = workspace.spawn(['apply', '-auto-approve']);

    await terraform.until('it waited for the service', () =>
      sidecarLog(workspace).includes('no service "installed-late"'),
    );
    await cluster.expose('installed-late', web.port);

    await terraform.succeeded();
    expect(web.requests).toEqual(['/late/1']);
    expect(workspace.outputs()).toEqual({ off: 'active.vault.svc:8200' });
  });

  test('two clusters get two ports, when only current-context or a variable tells them apart', async () => {
    const { proxy, useContext } = await secondCluster();
    const workspace = await createWorkspace(serviceTunnels('web'), {
      ...NO_OTHERS,
      env: { KUBE_CONFIG_PATH: '~/kubeconfig' },
    });
    const portWith = async (context, env = {}) => {
      useContext(workspace, context);
      const before = proxy.accepted;
      await workspace.succeed(['apply', '-auto-approve'], { env });
      await workspace.nothingLeft();
      return { port: workspace.outputs().web, isSecond: proxy.accepted > before };
    };

    const [first, second] = [await portWith('test'), await portWith('second')];

    expect([first.isSecond, second.isSecond]).toEqual([false, true]);
    expect(second.port).not.toBe(first.port);
    expect(await portWith('test', { KUBE_CTX: 'second' })).toEqual(second);
  });

  test.each([
    ['a data source', 'data', '', []],
    ['a new resource with its own block and a fixed port', 'resource', 'own', []],
    ['a resource whose token only the provider block has', 'resource', 'existing', []],
    ['a destroy', 'resource', 'existing', ['-destroy']],
  ])('a saved plan stops if the kubeconfig now names another cluster: %s', async (_, form, how, planArgs) => {
    const { proxy, useContext } = await secondCluster();
    const settings = {
      config_path: '~/kubeconfig',
      token: how === 'existing' ? cluster.api.token : undefined,
    };
    const workspace = await createWorkspace(
      `
        ${ROUND}
        ${how === 'own' ? '' : clusterProvider(settings)}
        ${form} "jumphost_kubernetes" "web" {
          service = "web"
          port    = 80
          ${how === 'own' ? `local_port = ${await freePort()}\n${kubernetesBlock(settings)}` : ''}
        }
        ${fetches('user', `${form === 'data' ? 'data.' : ''}jumphost_kubernetes.web.local_address`)}
      `,
      NO_OTHERS,
    );
    useContext(workspace, 'test');
    if (how === 'existing') await workspace.apply();
    await workspace.succeed(['plan', '-out=saved', '-var=round=2', ...planArgs]);

    useContext(workspace, 'second');
    const { text } = await workspace.fail(['apply', 'saved']);

    expect(text).toContain('The saved plan is for another cluster');
    expect(text).toContain(`now lead to https://127.0.0.1:${proxy.port}`);
    expect(proxy.accepted).toBe(0);
    useContext(workspace, 'test');
    await workspace.succeed(['apply', 'saved']);
    expect(web.requests.includes('/user/2')).toBe(planArgs.length === 0);
  });

  test('mistakes in a block are found by validate', async () => {
    const mistakes = {
      'port = 80': 'The tunnel has no target.',
      'service = "a"': 'The target has no port.',
      'service = "a"\npod = "b"\nport = 80': 'Both `service` and `pod` are set.',
      'pod = "a"\nport = 80\nport_name = "http"': 'Both `port` and `port_name` are set.',
      'service = "svc/a"\nport = 80': 'Give the name alone',
      'pod = "../secrets"\nport = 80': 'Give the name of the pod alone',
      'selector = {}\nport = 80': 'An empty selector would pick any pod',
      'selector = { a = "b,c=d" }\nport = 80': 'Give each label as a name and one value',
      'url = "https://vault.example.com"': 'SERVICE.NAMESPACE.svc',
      'url = "http://a.b.svc"\nnamespace = "c"': 'Both `url` and `namespace` are set.',
      'url = "http://a.b.svc"\nkubernetes {\nconfig_path = "a"\nconfig_paths = ["b"]\n}':
        'Both `config_path` and',
      'url = "http://a.b.svc"\nkubernetes {\nexec { command = "aws" }\n}': '`exec` has no `api_version`',
      'url = "http://a.b.svc"\nkubernetes { context = "typo" }':
        'An argument named "context" is not expected',
    };
    const files = Object.keys(mistakes).map((body, index) => [
      `${index}.tf`,
      `data "jumphost_kubernetes" "t${index}" {\n${body}\n}`,
    ]);
    const workspace = await createWorkspace(Object.fromEntries(files), NO_OTHERS);

    const { diagnostics } = JSON.parse((await workspace.run(['validate', '-json'])).stdout);

    const found = files.map(([file]) =>
      diagnostics.filter(({ range }) => range.filename === file).map(({ detail }) => detail),
    );
    expect(found).toEqual(Object.values(mistakes).map((words) => [expect.stringContaining(words)]));
  });

  test('an error points at its tunnel, and `check`, `status` and `logs` cover the cluster', async () => {
    await cluster.expose('told', await startNamed('told'));
    const kubeconfig = cluster.kubeconfig();
    const env = { KUBE_CONFIG_PATH: 'kubeconfig' };
    const workspace = await createWorkspace(
      { kubeconfig, 'main.tf': serviceTunnels('told') },
      { ...NO_OTHERS, env },
    );
    const hop = `kubernetes 127.0.0.1:${cluster.api.port}`;

    const held = await holdAtPrompt(workspace);
    expect(await whoAnswersAt(held.port('told'))).toBe('told');
    const [status, logs] = [await jumphost(workspace, ['status']), await jumphost(workspace, ['logs'])];
    await held.decline();
    expect(status.stdout).toContain(hop);
    expect(status.stdout).toContain('default/service/told:80');
    expect(logs.stdout).toContain('leads to port 8080 of the pod told-0');
    expect(status.stdout + logs.stdout).not.toContain(cluster.api.token);

    const denied = await workspace.fail(['plan'], { env: { KUBE_TOKEN: 'token-of-newcomer' } });
    expect(denied.text).toMatch(/denied a permission.*service = "told".*lacks the verb "get" on "services"/);

    const options = ['--type', 'kubernetes', '--kubernetes-config-context', 'test'];
    const { steps } = JSON.parse(
      (await jumphost(workspace, ['check', '--json', ...options, 'service/told:main'])).stdout,
    );
    expect(steps).toMatchObject(
      ['connect', 'certificate', 'login', 'forward'].map((stage) => ({ hop, stage, ok: true })),
    );
    const deaf = await jumphost(workspace, ['check', ...options, 'pod/told-0:1']);
    expect(deaf).toMatchObject({ code: 1, text: expect.stringContaining('Nothing listens on port 1') });
  });
}
