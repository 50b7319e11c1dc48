// A real kube-apiserver with RBAC, and a stand-in kubelet whose pods are servers on loopback.
// Under `npm run kubelet` the kubelet is real, and its pods' ports lead to those same servers.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { kubeletProgram } from '../../scripts/tools/kubelet.ts';
import { pinnedProgram } from '../../scripts/tools/programs.ts';
import { Child } from './child.ts';
import { scratchFolder } from './cleanup.ts';
import { attributes } from './hcl.ts';
import { type Kubernetes, startKubernetes } from './kubernetes.ts';
import { freePort } from './ports.ts';
import { HOST_ADDRESS, IMAGE, IS_REAL_KUBELET, startGuest } from './real-kubelet/guest.ts';
import { issueCertificate, type ServerCertificate } from './tls.ts';

/** A real kubelet calls a pod ready only while this condition is true. */
const GATE = 'jumphost.test/ready';

interface Pod {
  spec: { nodeName: string };
  status: { phase?: string; conditions?: { type: string; status: string }[] };
}

export interface PodOptions {
  namespace?: string;
  /** Default: `app` is the pod's name. */
  labels?: Record<string, string>;
  /** From each of the pod's ports to the loopback port that stands for it. */
  ports?: Record<number, number>;
  portNames?: Record<string, number>;
  ready?: boolean;
  /** No kubelet answers for `lost-node`. */
  node?: 'node' | 'lost-node';
}

export interface ClusterOptions {
  /** They have no rights until `grant`. Each has the token `token-of-NAME`. */
  users?: string[];
  /** Keeps what `requests` tells. */
  audit?: boolean;
}

export async function startCluster({ users, audit = false }: ClusterOptions = {}): Promise<Cluster> {
  const folder = scratchFolder();
  const client = await issueCertificate('certified');
  const policy = {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    rules: [{ level: 'None', users: ['system:apiserver'] }, { level: 'Metadata' }],
  };
  writeFileSync(join(folder, 'audit.json'), JSON.stringify(policy));
  const flags = [
    '--authorization-mode=RBAC',
    // No controller runs that would make a namespace's service account.
    '--disable-admission-plugins=ServiceAccount',
    '--kubelet-preferred-address-types=InternalIP',
    `--client-ca-file=${client.caFile}`,
    ...(audit ? [`--audit-policy-file=${folder}/audit.json`, `--audit-log-path=${folder}/audit.log`] : []),
  ];
  const cluster = new Cluster(await startKubernetes({ flags, users }), folder, client, await freePort());
  await cluster.startKubelet();
  if (!IS_REAL_KUBELET) await cluster.addNode('node', cluster.kubeletPort);
  await cluster.addNode('lost-node', await freePort());
  await cluster.kubelet.until(
    'the API server had made its roles',
    () => cluster.api.call('GET', '/readyz').catch(() => undefined),
    150_000,
  );
  return cluster;
}

export class Cluster {
  readonly api: Kubernetes;
  /** Logs in as the user `certified`. */
  readonly client: ServerCertificate;
  readonly kubeletPort: number;
  kubelet!: Child;
  readonly #folder: string;

  constructor(api: Kubernetes, folder: string, client: ServerCertificate, kubeletPort: number) {
    this.api = api;
    this.client = client;
    this.kubeletPort = kubeletPort;
    this.#folder = folder;
  }

  /** A `kubernetes` block's settings for the administrator, from this machine. */
  get settings(): Record<'host' | 'tls_server_name' | 'cluster_ca_certificate' | 'token', string> {
    const { port, hostname, ca, token } = this.api;
    return {
      host: `https://127.0.0.1:${port}`,
      tls_server_name: hostname,
      cluster_ca_certificate: ca,
      token,
    };
  }

  /** The text of a kubeconfig whose one context is `test`. The arguments add to its entries. */
  kubeconfig(user: object = { token: this.api.token }, cluster: object = {}): string {
    const reach = {
      server: this.settings.host,
      'tls-server-name': this.api.hostname,
      'certificate-authority-data': btoa(this.api.ca),
    };
    return JSON.stringify({
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'test',
      clusters: [{ name: 'test', cluster: { ...reach, ...cluster } }],
      users: [{ name: 'test', user }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    });
  }

  async startKubelet(): Promise<void> {
    if (IS_REAL_KUBELET) {
      const server = `https://${HOST_ADDRESS}:${this.api.port}`;
      this.kubelet = await startGuest(this.kubeconfig(undefined, { server }));
      const isReady = async (): Promise<unknown> =>
        (await this.api.call('GET', '/api/v1/nodes/node'))?.includes('"KubeletReady"');
      await this.kubelet.until('the node was ready', isReady, 600_000);
      return;
    }
    const { certificateFile, keyFile } = this.client;
    const address = `127.0.0.1:${this.kubeletPort}`;
    const kubelet = new Child([await kubeletProgram(), address, certificateFile, keyFile, this.#folder]);
    this.kubelet = kubelet;
    await kubelet.until('the kubelet listened', () => kubelet.stdout.includes('listening'));
  }

  async addNode(name: string, port: number): Promise<void> {
    const status = {
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: port } },
    };
    await this.api.call('POST', '/api/v1/nodes', { metadata: { name }, status });
  }

  async addNamespace(name: string): Promise<void> {
    await this.api.call('POST', '/api/v1/namespaces', { metadata: { name } });
  }

  async addPod(name: string, options: PodOptions = {}): Promise<void> {
    const {
      namespace = 'default',
      labels = { app: name },
      ports = {},
      portNames = {},
      node = 'node',
    } = options;
    for (const [port, local] of Object.entries(ports)) {
      writeFileSync(join(this.#folder, `${namespace}.${name}.${port}`), String(local));
    }
    const named = Object.entries(portNames).map(([portName, containerPort]) => ({
      name: portName,
      containerPort,
    }));
    const spec = {
      nodeName: node,
      containers: [{ name: 'main', image: IMAGE, imagePullPolicy: 'Never', ports: named }],
      readinessGates: [{ conditionType: GATE }],
      enableServiceLinks: false,
      dnsPolicy: 'Default',
    };
    const annotations = {
      ports: Object.entries(ports)
        .map((pair) => pair.join(':'))
        .join(' '),
    };
    await this.api.call('POST', `/api/v1/namespaces/${namespace}/pods`, {
      metadata: { name, labels, annotations },
      spec,
    });
    await this.setReady(name, options.ready ?? true, namespace);
  }

  async setReady(pod: string, ready: boolean, namespace = 'default'): Promise<void> {
    const path = `/api/v1/namespaces/${namespace}/pods/${pod}`;
    const status = ready ? 'True' : 'False';
    const setCondition = (type: string, others: object[] = []): Promise<unknown> =>
      this.api.call('PATCH', `${path}/status`, {
        status: { phase: 'Running', conditions: [...others, { type, status }] },
      });
    const isSet = async (): Promise<boolean> => {
      const found = JSON.parse((await this.api.call('GET', path)) ?? '') as Pod;
      const { phase, conditions = [] } = found.status;
      const has = (type: string): boolean =>
        conditions.some((one) => one.type === type && one.status === status);
      if (!IS_REAL_KUBELET || found.spec.nodeName !== 'node') return Boolean(await setCondition('Ready'));
      if (phase !== 'Running') return false;
      if (!has(GATE))
        await setCondition(
          GATE,
          conditions.filter(({ type }) => type !== GATE),
        );
      return has(GATE) && has('Ready');
    };
    await this.kubelet.until(`the pod ${pod} had its status`, isSet, 600_000);
  }

  /** With a grace period the pod stays as Terminating, and goes on serving. */
  async deletePod(name: string, gracePeriodSeconds = 0): Promise<void> {
    await this.api.call('DELETE', `/api/v1/namespaces/default/pods/${name}`, { gracePeriodSeconds });
    if (gracePeriodSeconds > 0) return;
    for (const file of readdirSync(this.#folder)) {
      if (file.startsWith(`default.${name}.`)) rmSync(join(this.#folder, file));
    }
  }

  /** By default it selects the pods whose `app` is its name, and has the port 80. */
  async addService(name: string, spec: object = {}, namespace = 'default'): Promise<void> {
    const body = { metadata: { name }, spec: { selector: { app: name }, ports: [{ port: 80 }], ...spec } };
    await this.api.call('POST', `/api/v1/namespaces/${namespace}/services`, body);
  }

  /** A service whose port 80 leads to one pod, and from there to a loopback port. */
  async expose(name: string, port: number, namespace = 'default'): Promise<void> {
    await this.addPod(`${name}-0`, { namespace, labels: { app: name }, ports: { 8080: port } });
    await this.addService(name, { ports: [{ name: 'main', port: 80, targetPort: 8080 }] }, namespace);
  }

  /** Gives a user verbs by resource in the namespace `default`, and waits until they count. */
  async grant(user: string, verbsByResource: Record<string, string[]>): Promise<void> {
    const rbac = '/apis/rbac.authorization.k8s.io/v1/namespaces/default';
    const metadata = { generateName: 'grant-' };
    const rules = Object.entries(verbsByResource).map(([one, verbs]) => ({
      apiGroups: [''],
      resources: [one],
      verbs,
    }));
    const role = JSON.parse((await this.api.call('POST', `${rbac}/roles`, { metadata, rules })) ?? '') as {
      metadata: { name: string };
    };
    const roleRef = { kind: 'Role', name: role.metadata.name };
    await this.api.call('POST', `${rbac}/rolebindings`, {
      metadata,
      roleRef,
      subjects: [{ kind: 'User', name: user }],
    });

    const [resource, subresource] = rules[0]?.resources[0]?.split('/') ?? [];
    const spec = {
      user,
      resourceAttributes: { namespace: 'default', resource, subresource, verb: rules[0]?.verbs[0] },
    };
    await this.kubelet.until('the role to count', async () =>
      (await this.api.call('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec }))?.match(
        /"allowed": ?true/,
      ),
    );
  }

  /** The URIs that the provider has asked for so far. */
  requests(): string[] {
    const lines = readFileSync(join(this.#folder, 'audit.log'), 'utf8').split('\n').slice(0, -1);
    return lines
      .map((line) => JSON.parse(line) as { stage: string; userAgent?: string; requestURI: string })
      .filter(({ stage, userAgent }) => stage === 'RequestReceived' && userAgent?.includes('jumphost'))
      .map(({ requestURI }) => requestURI);
  }

  /** Runs `kubectl port-forward` until clean-up, and returns its local port. */
  async kubectlForward(
    target: string,
    port: number | string,
    { user, server = this.settings.host, file }: { user?: object; server?: string; file?: string } = {},
  ): Promise<number> {
    const [home, local] = [scratchFolder(), await freePort()];
    writeFileSync(join(home, 'config'), this.kubeconfig(user, { server }));
    const kubectl = new Child([await pinnedProgram('kubectl'), 'port-forward', target, `${local}:${port}`], {
      env: { HOME: home, KUBECONFIG: file ?? join(home, 'config'), PATH: process.env.PATH },
    });
    await kubectl.until('kubectl listened', () => kubectl.stdout.includes('Forwarding from'));
    return local;
  }
}

/** A `kubernetes` block, for the body of the provider block or of a tunnel. */
export function kubernetesBlock({ exec, ...settings }: { exec?: object; [name: string]: unknown }): string {
  return `kubernetes {\n${attributes(settings)}\n${exec ? `exec {\n${attributes(exec)}\n}\n` : ''}}\n`;
}

export function clusterProvider(settings: Record<string, unknown>, flat: object = {}): string {
  return `provider "jumphost" {\n${attributes(flat)}\n${kubernetesBlock(settings)}}\n`;
}

/** A data source for the port 80 of each service, and an output of its name with the local port. */
export function serviceTunnels(...services: string[]): string {
  const blocks = services.map(
    (name) => `
      data "jumphost_kubernetes" "${name}" {
        service = "${name}"
        port    = 80
      }
      output "${name}" { value = data.jumphost_kubernetes.${name}.local_port }
    `,
  );
  return blocks.join('');
}
