// From a service, a pod's name or a selector to the pods that can take a connection, and their port.
import type { Attempt } from '../../dial/attempt.ts';
import { formatSelector, type PodTarget } from '../../model/pod-target.ts';
import { JumphostError } from '../../model/problem.ts';
import { printable } from '../../system/printable.ts';
import type { ApiServer } from './api.ts';
import { ApiRefusal } from './refusals.ts';

const SHOWN_PODS = 5;

export interface PodEndpoint {
  readonly namespace: string;
  readonly pod: string;
  /** A pod of a StatefulSet comes back under its old name. */
  readonly uid: string;
  readonly port: number;
}

interface Port {
  readonly name?: string;
  readonly protocol?: string;
}

interface ServiceObject {
  readonly kind: 'Service';
  readonly spec: {
    readonly type?: string;
    readonly clusterIP?: string;
    readonly selector?: Readonly<Record<string, string>>;
    readonly ports?: readonly (Port & { readonly port: number; readonly targetPort?: number | string })[];
    readonly publishNotReadyAddresses?: boolean;
  };
}

interface Container {
  readonly ports?: readonly (Port & { readonly containerPort: number })[];
  readonly restartPolicy?: string;
}

interface Pod {
  readonly kind: 'Pod';
  readonly metadata: { readonly name: string; readonly uid: string; readonly deletionTimestamp?: string };
  readonly spec: {
    readonly containers: readonly Container[];
    readonly initContainers?: readonly Container[];
  };
  readonly status?: {
    readonly phase?: string;
    readonly conditions?: readonly { type: string; status: string; reason?: string }[];
    readonly containerStatuses?: readonly { state?: { waiting?: { reason?: string } } }[];
  };
}

interface PodList {
  readonly kind: 'PodList';
  readonly items: readonly Pod[] | null;
}

interface Candidates {
  readonly pods: readonly Pod[];
  readonly port: number | string;
  /** Names what picked the pods. */
  readonly pickedBy: string;
  /** A pod that runs serves if none is ready, as a sealed Vault must. */
  readonly needNotBeReady?: boolean;
}

/** Never empty. What may yet be created is a transient problem. */
export async function findEndpoints(
  api: ApiServer,
  target: PodTarget,
  attempt: Attempt,
): Promise<PodEndpoint[]> {
  const { pods, port, pickedBy, needNotBeReady } = await listCandidates(api, target, attempt);
  const running = pods.filter(
    ({ metadata, status }) => !metadata.deletionTimestamp && status?.phase === 'Running',
  );
  const usable = needNotBeReady && !running.some(isReady) ? running : running.filter(isReady);
  if (usable.length === 0) throw noReadyPod(pickedBy, pods, target);

  const endpoints = usable.flatMap((pod) => {
    const number =
      typeof port === 'number' ? port : portsOf(pod).find(({ name }) => name === port)?.containerPort;
    const { name, uid } = pod.metadata;
    return number === undefined ? [] : [{ namespace: target.namespace, pod: name, uid, port: number }];
  });
  if (endpoints.length > 0) return endpoints;
  const names = new Set(usable.flatMap(portsOf).flatMap(({ name }) => name ?? []));
  throw missing(
    `No pod of ${pickedBy} has a TCP port named "${port}".`,
    names.size > 0
      ? `Their ports are named: ${[...names].join(', ')}.`
      : 'They name no port, so use its number.',
  );
}

async function listCandidates(api: ApiServer, target: PodTarget, attempt: Attempt): Promise<Candidates> {
  const { namespace, by, name, port } = target;
  const base = `/api/v1/namespaces/${encodeURIComponent(namespace)}`;
  const select = async (selector: string): Promise<readonly Pod[]> =>
    (await api.get<PodList>(`${base}/pods?labelSelector=${encodeURIComponent(selector)}`, 'PodList', attempt))
      .items ?? [];
  if (by === 'selector') return { pods: await select(name), port, pickedBy: `the selector ${name}` };

  const path = `${base}/${by}s/${encodeURIComponent(name)}`;
  const absent = (error: unknown): never => {
    if (!(error instanceof ApiRefusal) || error.status !== 404) throw error;
    throw missing(
      `There is no ${by} "${name}" in the namespace "${namespace}".`,
      'Check its name, `namespace` and the cluster. If this run creates it, add `depends_on` or raise connect_timeout.',
    );
  };
  if (by === 'pod') {
    const pod = await api.get<Pod>(path, 'Pod', attempt).catch(absent);
    return { pods: [pod], port, pickedBy: `the name "${name}"`, needNotBeReady: true };
  }

  const { spec } = await api.get<ServiceObject>(path, 'Service', attempt).catch(absent);
  const selector = formatSelector(spec.selector ?? {});
  if (selector === '' || spec.type === 'ExternalName') {
    throw missing(
      `The service "${name}" selects no pods, and only a pod can be forwarded to.`,
      'Name a `pod` or a `selector`, or reach what the service stands for with `jumphost_ssh`.',
      false,
    );
  }
  const ports = (spec.ports ?? []).filter(isTcp);
  const own = ports.find((one) => (typeof port === 'number' ? one.port : one.name) === port);
  if (!own) {
    const known = ports.map((one) => (one.name ? `${one.port} (${one.name})` : one.port));
    throw missing(
      `The service "${name}" has no TCP port ${JSON.stringify(port)}.`,
      known.length > 0
        ? `Give one of the service's own ports: ${known.join(', ')}.`
        : 'It has none, and UDP cannot be forwarded.',
    );
  }
  return {
    pods: await select(selector),
    // A headless service's name leads straight to its pods, so nothing maps its port.
    port: spec.clusterIP === 'None' ? own.port : (own.targetPort ?? own.port),
    pickedBy: `the service "${name}" (${selector})`,
    needNotBeReady: spec.publishNotReadyAddresses,
  };
}

function isTcp({ protocol = 'TCP' }: Port): boolean {
  return protocol === 'TCP';
}

function isReady({ status }: Pod): boolean {
  return status?.conditions?.some((one) => one.type === 'Ready' && one.status === 'True') ?? false;
}

/** An init container that restarts always is a sidecar, and may serve too. */
function portsOf({ spec }: Pod): NonNullable<Container['ports']> {
  const sidecars = (spec.initContainers ?? []).filter(({ restartPolicy }) => restartPolicy === 'Always');
  return [...spec.containers, ...sidecars].flatMap(({ ports }) => ports ?? []).filter(isTcp);
}

function stateOf({ metadata, status }: Pod): string {
  if (metadata.deletionTimestamp) return 'Terminating';
  const waiting = status?.containerStatuses?.find(({ state }) => state?.waiting?.reason)?.state?.waiting
    ?.reason;
  const unscheduled = status?.conditions?.find(
    (one) => one.type === 'PodScheduled' && one.status === 'False',
  );
  return (
    waiting ??
    unscheduled?.reason ??
    (status?.phase === 'Running' ? 'not ready' : (status?.phase ?? 'Pending'))
  );
}

function noReadyPod(pickedBy: string, pods: readonly Pod[], { namespace }: PodTarget): JumphostError {
  const states = pods.slice(0, SHOWN_PODS).map((pod) => printable(`${pod.metadata.name} is ${stateOf(pod)}`));
  return new JumphostError({
    code: 'no-ready-pod',
    cause:
      pods.length === 0
        ? `No pod in the namespace "${namespace}" matches ${pickedBy}.`
        : `No pod that matches ${pickedBy} is ready: ${states.join(', ')}${pods.length > SHOWN_PODS ? ', ...' : '.'}`,
    remedy: `See \`kubectl get pods --namespace ${namespace} --show-labels\`. If they are still starting, raise connect_timeout.`,
    transient: true,
  });
}

function missing(cause: string, remedy: string, transient = true): JumphostError {
  return new JumphostError({ code: 'not-in-cluster', cause, remedy, transient });
}
